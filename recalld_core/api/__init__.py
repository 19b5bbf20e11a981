"""The conventions that every route follows: fields, errors, paging and the OpenAPI schema."""
