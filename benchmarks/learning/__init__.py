"""What memory learns from feedback, and what that costs."""
