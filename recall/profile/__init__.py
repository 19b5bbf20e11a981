"""A user's profile: the standing facts about them, and their time zone."""
