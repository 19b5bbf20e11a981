"""One module a screen. Each calls the same actions and queries as the API."""
