"""Making every timed call do the work of the first: its input not used up, and its answer not in a cache."""
