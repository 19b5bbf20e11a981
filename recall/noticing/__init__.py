"""Decide which parts of what a user says are standing facts. Nothing here touches the database."""
