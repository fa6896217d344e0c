"""Documents on the terminal: one sentence that answers, then the tables, then their notes."""
