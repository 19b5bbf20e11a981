"""The routes with which a product manages its tenants, and who has access to them."""
