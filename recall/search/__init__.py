"""Finding a recall's candidates. All search SQL is here, and all of it goes through `Eligible`."""
