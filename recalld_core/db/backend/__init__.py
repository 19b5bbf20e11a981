"""The database engine that Django's settings name."""
