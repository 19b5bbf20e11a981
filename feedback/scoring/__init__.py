"""The weekly scoring run. `job.py` lists its stages in order."""
