"""Import conversations from other programs' files."""
