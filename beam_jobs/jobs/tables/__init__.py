"""The `tables` job."""
