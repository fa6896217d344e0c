"""The lock files that projects keep, read without running anything of theirs."""
