"""The one reader and writer of tables, which every other reader builds on."""
