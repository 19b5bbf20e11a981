"""What memory held, whom it told, and proof of both."""
