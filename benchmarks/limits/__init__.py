"""What the service does at its limits, and when what it stands on gives way."""
