"""From a setup to a recipe with nothing left open, and its files."""
