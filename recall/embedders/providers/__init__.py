"""One module for each prefix of an embedder's id. Each has a `load(name) -> Embedder`."""
