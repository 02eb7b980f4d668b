"""Speed and memory, beside what a user would run instead. See `python -m benchmarks.run --help`."""
