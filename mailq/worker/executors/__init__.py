"""Where users' handlers run: on the loop, on threads or in child processes."""
