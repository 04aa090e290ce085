"""What one record can't show, and a file's first records can. `review` makes these guesses, in its order."""
