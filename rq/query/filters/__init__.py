"""What the user can filter by."""
