"""How often recall finds the right thing, on public data sets."""
