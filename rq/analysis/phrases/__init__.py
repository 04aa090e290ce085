"""Find telling phrases.

A sample proposes them, and then they are counted on every rollout as `rq trend` counts them.
"""
