"""The `movielens` job."""
