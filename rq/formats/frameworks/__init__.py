"""A module for each trainer: the layouts in which it spells a rollout."""
