"""What every app builds on: database plumbing, API conventions, jobs and the ledger."""
