"""Finds the copies of a picture: a signature proposes them, and their pixels confirm it."""
