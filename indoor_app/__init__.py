"""The commands, experiments and reports built on the library packages."""
