"""Periodic work, and the seconds between runs."""

from chatsite.catalog.demo import follow_demo_models

JOBS = [(follow_demo_models, 1.0)]
