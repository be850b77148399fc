"""Each provider's webhook: how a post proves where it comes from, and what its events mean."""
