"""Periodic work, and the seconds between runs."""

from chatsite.catalog.demo import follow_demo_models
from chatsite.catalog.pricing import refresh_due_prices

JOBS = [(follow_demo_models, 1.0), (refresh_due_prices, 3.0)]
