"""Chat messages, the turns of a flattened conversation, and tokens."""
