"""Turn a filter into SQL and a scan of texts, and give the rollouts that pass it.

Nothing here writes to the database.
"""
