"""The papers' experiments and the benchmarks. Run `python -m experiments` for the list."""
