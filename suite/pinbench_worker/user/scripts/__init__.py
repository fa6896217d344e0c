"""Running a script, a notebook or a pasted session as it stands, and finding what it measures."""
