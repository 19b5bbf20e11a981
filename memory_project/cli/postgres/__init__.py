"""Install Postgres, run the embedded server, and create the roles on any server."""
