"""Where the time and the memory of a user's work go, from a process that is never timed."""
