"""How files are arranged in folders, and what their paths say."""
