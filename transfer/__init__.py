"""This app moves data in and out: exports, backups, and conversations from other programs."""
