"""One store for every SQL database. A dialect holds only what differs."""
