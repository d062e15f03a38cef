"""The shipped experiments, one a file."""
