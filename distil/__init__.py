"""This app has a tenant's language model write facts and summaries, and keeps those that prove themselves."""
