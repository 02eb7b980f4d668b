"""The `pages` job."""
