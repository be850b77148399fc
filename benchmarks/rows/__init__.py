"""Each module measures one topic: its `rows()` yields the lines of the table."""
