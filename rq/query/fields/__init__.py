"""What a name or an expression means."""
