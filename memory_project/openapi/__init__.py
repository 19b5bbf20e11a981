"""What the OpenAPI description holds beyond the routes' own serializers: errors, examples and health."""
