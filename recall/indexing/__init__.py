"""Cut, embed and publish what has been accepted. Start at `pipeline.py`."""
