"""The rate limiter, which holds over all processes."""
