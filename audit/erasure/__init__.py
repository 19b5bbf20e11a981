"""Erasure, legal holds and the retention of receipts."""
