"""Answer a recall. Start at `recall.py`."""
