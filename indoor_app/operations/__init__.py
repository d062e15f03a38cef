"""What the commands and the workbench do: one function each, from files to a result and notes.

An operation writes and prints nothing. It raises `InputError` for a mistake of the user's.
"""
