"""Each module holds a group of related screens, which call the same actions and queries as the API."""
