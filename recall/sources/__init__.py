"""Accept, read, move and withdraw documents and turns. Start at `write.py`."""
