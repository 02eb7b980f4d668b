"""The `segmentation` job."""
