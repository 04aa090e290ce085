"""The questions people ask of a run: a Selection in, plain rows out."""
