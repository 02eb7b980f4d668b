"""Web pages and their relatives, as word vectors."""
