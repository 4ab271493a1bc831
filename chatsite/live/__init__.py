"""The socket: its frames, the tabs that listen to a reply, and the other workers."""
