"""List the users of a tenant, and merge one user into another."""
