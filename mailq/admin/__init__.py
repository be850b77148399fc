"""What operators see and do: status, actions, search, metrics, alerts and doctor."""
