"""Tells a person of failed jobs and paused relays."""
