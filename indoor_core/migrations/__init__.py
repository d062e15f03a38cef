"""Opening what an earlier release stored: pure functions from its data to today's.

The rest of the project knows today's formats alone. docs/training.md lists them, and says how to
add a migration.
"""
