"""This package holds the arithmetic of learning. It is plain Python, with no database."""
