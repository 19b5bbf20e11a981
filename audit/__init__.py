"""This app shows what memory held and who was given it, proves both with the ledger, and erases data."""
