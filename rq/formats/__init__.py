"""Recognise a file by its content, and yield its records. No SQL of ours, and no printing.

A container turns bytes into values, and a layout turns values into records. `registry` lists both.
"""
