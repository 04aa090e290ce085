"""A container cuts a file's bytes into JSON values."""
