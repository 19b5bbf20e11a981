"""How fast and how heavy the running service is. docs/benchmarks.md has the figures."""
