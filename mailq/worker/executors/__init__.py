"""Runs plain handlers in child processes, where a timeout can stop them and a crash harms no other job."""
