"""Decides which examples are kept, and in which split."""
