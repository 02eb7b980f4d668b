"""Images with bounding boxes."""
