"""The demo gateway: an OpenAI-compatible server that meters in pretend money.

It imports nothing from the rest of chatsite, so it is an independent check on the stream readers.
"""
