"""The questions people ask of a run: a Selection, a checked request and an Order in, a Report out."""
