"""What a running process needs around Django: the gateway, logs, metrics and health checks."""
