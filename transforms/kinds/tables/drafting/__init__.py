"""Drafts a config from a table's files: which to read, how each is written, and the type of each column."""
