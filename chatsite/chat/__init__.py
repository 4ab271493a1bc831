"""Chats, the running reply, the socket and the page."""
