"""What each feature holds: summaries of single shards, which merge into the `features` of report.json."""
