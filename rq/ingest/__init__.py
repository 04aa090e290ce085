"""Find dumps, name their runs, track what has been read, and feed the store."""
