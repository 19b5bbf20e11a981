"""Decide who is signed in, and how far: by a password or a company's provider, with or without a code."""
