"""This app stores a tenant's documents and conversations, indexes them, and searches them."""
