"""The one place that wires settings, store, relays and worker together."""
