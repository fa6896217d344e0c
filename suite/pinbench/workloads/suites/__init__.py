"""The built-in workloads, with their default and their small sizes."""
