"""The three ways to search: exactly in Postgres, in a cache, and through approximate indexes."""
