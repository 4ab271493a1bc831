"""Keeps the reports' running totals equal to the ledger."""
