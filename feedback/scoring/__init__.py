"""This package holds the weekly scoring run. `job.py` lists its stages in order."""
