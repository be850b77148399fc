import os

from hypothesis import HealthCheck, settings

SCALE = int(os.environ.get("MAILQ_FUZZ", 1))  # for a longer search


def seeded(examples):
    """The same examples on every run."""
    quiet = list(HealthCheck)
    return settings(max_examples=examples * SCALE, derandomize=True, deadline=None, suppress_health_check=quiet)
