"""Rows of CSV, TSV and Parquet files as features, as a config describes them."""
