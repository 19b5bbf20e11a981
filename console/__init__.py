"""This app serves the web screens in which a tenant's members work."""
