"""Recognise a dump by its content, and yield its records.

A container turns bytes into values, and a layout turns values into records. `registry` lists both.
"""
