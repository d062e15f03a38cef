"""What `serve` offers: the HTTP API, the pages for a phone, and the workbench."""
