"""A mail as plain data, and its bytes on the wire."""
