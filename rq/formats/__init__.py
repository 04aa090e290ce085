"""Recognise a file by its content, and yield its records. No SQL of ours, and no printing.

To add a format, declare a `Layout` and list it in `registry.LAYOUTS`.
"""
