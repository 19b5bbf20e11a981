"""Providing Postgres: its programs, the embedded server, and the roles on any server."""
