"""Draw reports on a terminal or on a page, and write rows in formats for programs. Nothing here runs a query."""
