"""`python -m pairwise_workers` is the `pairwise` command."""

from .cli import main

main()
