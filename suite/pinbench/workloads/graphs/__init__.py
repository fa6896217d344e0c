"""Layer graphs: their definition, their reference, and the workloads that run them."""
