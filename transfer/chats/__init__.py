"""Import conversations and memories from other programs' files."""
