"""Reads data sets back. Nothing here imports Beam, and only tf_data.py imports TensorFlow."""
