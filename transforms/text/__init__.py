"""Text inputs: delimited files, JSON, HTML and word vectors."""
