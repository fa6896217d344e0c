"""`python -m pinbench`."""

from pinbench.cli import main

main()
