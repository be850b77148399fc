"""Tells a person of failed jobs and of mail that is not going out."""
