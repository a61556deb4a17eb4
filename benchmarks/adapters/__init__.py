"""What `from_simulation` and `from_fmu` cost: `python -m benchmarks.adapters`."""
