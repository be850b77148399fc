"""What happens around the send: suppression, bounces and forgetting a person."""
