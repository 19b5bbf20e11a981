"""Database plumbing: tenant isolation, raw SQL, roles, migrations and sharding."""
