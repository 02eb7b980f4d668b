"""Segmentation masks: class files, masks to class ids, pairing with images, and pixel statistics."""
