"""The `detection` job."""
