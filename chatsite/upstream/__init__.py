"""Talks to providers: bytes in, typed events out. Knows nothing of Django."""
