"""Claims jobs, runs them and records how they ended. Knows nothing of mail."""
