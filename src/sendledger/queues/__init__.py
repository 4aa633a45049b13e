"""Delivery through a queue that carries ids. The ledger stays the truth."""
