"""Benchmarks of the file parsers: how right their text is, and how their cost grows."""
