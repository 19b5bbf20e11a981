"""Each prefix of an embedder's id has a module here, with a function `load(name) -> Embedder`."""
