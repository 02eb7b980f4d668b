"""What every stage is built from: batches, shuffles, the schema, limits and progress."""
