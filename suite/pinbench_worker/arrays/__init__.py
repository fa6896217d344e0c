"""The counting and checking that adapters share. Only they import it, so it may use their NumPy."""
