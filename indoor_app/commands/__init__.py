"""One module a command, each with `add_arguments(parser)` and `run(args)`.

They import the libraries inside `run`, so that `--help` and flag errors answer at once.
"""
