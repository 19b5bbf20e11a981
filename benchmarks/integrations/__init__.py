"""The long runs of webhooks and feeds, against a real service and servers on loopback ports."""
