"""The checks of `mailq doctor`, which say for each fault what to change."""
