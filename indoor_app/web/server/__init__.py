"""The one process behind `serve`: access rules, the HTTP API, and the pages mounted on it."""
