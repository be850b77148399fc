"""One mail's way out, from the claim or from `send()` to a relay's driver."""
