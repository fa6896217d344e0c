"""Profiles of a user's own work on two sides, and the functions in which they differ."""
