"""Combiners that learn from all examples."""
