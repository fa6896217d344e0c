"""Many builds and many machines: plans, GitHub's matrices, and Slurm."""
