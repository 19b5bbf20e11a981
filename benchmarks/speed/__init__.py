"""How fast and how heavy the running service is. docs/performance.md has the figures."""
