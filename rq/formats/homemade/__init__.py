"""Layouts that people make up themselves: keys spelled any way, and rollouts in a list within a record."""
