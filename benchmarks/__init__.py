"""Measurements of upslope beside its peers. Run `make bench`, or `python -m benchmarks --help`."""
