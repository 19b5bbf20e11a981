"""Generate the OpenAPI file, the Python client's types and the record of the released API."""
