"""Every figure in the manual, by the question that it answers. See `python -m benchmarks -h`."""
