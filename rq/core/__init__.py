"""What every other package builds on: errors, exact JSON, numbers, reports and worker processes."""
