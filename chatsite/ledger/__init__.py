"""Charges, budgets and holds, and their agreement with the provider's bill."""
