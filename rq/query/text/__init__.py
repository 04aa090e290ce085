"""Substrings, regexes and word searches over outputs and prompts."""
