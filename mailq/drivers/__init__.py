"""Drivers take an envelope and bytes, and give each recipient a fate."""
