"""What is known of each step without reading its rows. Summaries merge, so steps add up to bins and runs."""
