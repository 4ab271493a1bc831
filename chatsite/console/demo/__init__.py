"""Believable pretend history, for trying the console and for measuring it."""
