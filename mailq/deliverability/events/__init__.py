"""Delivery events: what became of a mail for each recipient, from every source to the app's handlers."""
