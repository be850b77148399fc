"""The relays that mail can go by: how each is built, found by name and logged in to."""
