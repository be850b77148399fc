"""What a job is, what happens to it, and what a store must do. Knows nothing of mail."""
