"""A sample proposes phrases. They are then counted on every rollout as exact text, so `rq trend` agrees."""
