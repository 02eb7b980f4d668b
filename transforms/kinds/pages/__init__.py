"""Scanned pages, and the documents that they belong to."""
