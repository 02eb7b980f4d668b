"""The `images` job."""
