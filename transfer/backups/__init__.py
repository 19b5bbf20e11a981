"""The whole database in one file, and back. An export is one tenant; a backup is the installation."""
