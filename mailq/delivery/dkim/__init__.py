"""DKIM: the keys, and the signatures made with them. Its modules need the dkim extra."""
