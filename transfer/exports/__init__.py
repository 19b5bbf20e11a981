"""Export a tenant's memory to Parquet, and import it again."""
