"""This package erases data, keeps legal holds, and deletes receipts that have passed their retention."""
