"""The SQLite database: opening, migrating, writing, and keeping its summaries and word index."""
