"""The built-in jobs: each one's options and wiring."""
