"""`mailq forget`: removes a person from the store."""
