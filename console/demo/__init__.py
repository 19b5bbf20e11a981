"""The demo is a tenant with a year of history. Its company, its people and all that they say are made up."""

TENANT = "fernhill-demo"
