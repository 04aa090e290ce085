"""The full-screen viewer: a Textual app on top of `query`, drawn with the detail view of `rq show`."""
