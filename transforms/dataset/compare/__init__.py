"""`shardwright compare`: what changed between two data sets, and whether chance and growth explain it."""
