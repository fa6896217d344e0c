"""Users' own workloads. Each module with a `prepare` runs one kind of spec."""
