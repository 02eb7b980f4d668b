"""Codecs and parsers. Nothing here imports Beam."""
