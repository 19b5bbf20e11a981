"""Searching scopes that are too large to read whole, by what `recall.large` keeps about them."""
