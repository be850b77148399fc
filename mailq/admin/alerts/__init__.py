"""Tells a person of failed jobs and paused relays."""

QUEUE = "mailq.alerts"  # its jobs are mailq's own, and no part of the user's totals
