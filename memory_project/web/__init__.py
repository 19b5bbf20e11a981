"""A web process: what stands between the HTTP server and Django."""
