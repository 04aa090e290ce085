"""Tell what is beyond chance. These modules know arrays, and nothing of the database."""
