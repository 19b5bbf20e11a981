"""A backup under load, restored elsewhere and compared with its snapshot."""
