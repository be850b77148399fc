"""Goes through a setup, and says for each fault what to change."""
