"""What is derived from the API's description: the OpenAPI file, the client's types, the released record."""
