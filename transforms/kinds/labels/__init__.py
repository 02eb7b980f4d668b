"""Labels and lists of files that users supply."""
