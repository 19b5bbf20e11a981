"""What a page of history or exposure costs as receipts pile up, and what verification costs."""
