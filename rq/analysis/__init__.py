"""The questions that people ask of a run.

Each takes a Selection, a checked request and an Order, and gives a Report.
"""
