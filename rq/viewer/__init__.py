"""The full-screen viewer: a Textual app on the API's `Browser`, drawn with the detail view of `rq show`."""
