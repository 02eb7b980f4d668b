"""The last stage: describes the staged shards, and makes them the data set of the output folder."""
