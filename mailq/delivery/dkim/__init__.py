"""DKIM: the keys, and the signatures made with them."""
