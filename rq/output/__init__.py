"""Tables, charts, the detail view and machine formats. No SQL."""
