"""Build and maintain the approximate indexes and the statistics of large scopes."""
