"""MAIL_RATE: the count that the store keeps, and each process's share of it."""
