"""This package runs the monthly coherence review, in which a person checks a sample of stored text."""
