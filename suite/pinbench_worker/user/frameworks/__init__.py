"""Each adapter's waiting.py is copied here at run time."""
