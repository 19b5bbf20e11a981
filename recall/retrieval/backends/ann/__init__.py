"""Search large scopes through their approximate indexes."""
