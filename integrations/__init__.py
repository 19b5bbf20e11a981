"""Feeds, which keep sources current from the web, and webhooks, which tell a product what has happened."""
