"""What users call: `Mail`, `Queue` and `Suppressions`."""
