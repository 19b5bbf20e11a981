"""Search small scopes in the snapshots of them that this process keeps in memory."""
