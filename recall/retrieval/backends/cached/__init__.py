"""Search small scopes in the vectors that this process keeps in memory. The cache holds no text."""
