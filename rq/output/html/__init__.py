"""A page to send to a colleague: one file that needs no network and no script."""
