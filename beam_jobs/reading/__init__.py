"""The commands that look at a finished data set."""
