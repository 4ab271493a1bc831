"""What one connection may cost the server. docs/deployment.md lists these."""

MIB = 1024 * 1024

REQUEST_BODY_BYTES = 1 * MIB
# For a connection to begin a request, and again for the whole of that request to arrive.
REQUEST_SECONDS = 20.0
# For a peer to take any of the bytes that wait for it.
STALL_SECONDS = 30.0

# Above the chat's own limit on a frame, so that a merely long one gets an `error` and keeps its socket.
SOCKET_MESSAGE_BYTES = 6 * MIB
# Before a ping, and again for its answer, so a silent peer is dropped within two of these. At least 1.
PING_SECONDS = 7.0
# Counts fragments and pings too, which the chat's own limit never sees.
FRAMES_BETWEEN_PINGS = 3000
CLOSING_SECONDS = 3

UNSENT_BYTES = 8 * MIB
# Unsent output and unfinished messages, over all of a process's connections.
BUFFERED_BYTES = 64 * MIB
