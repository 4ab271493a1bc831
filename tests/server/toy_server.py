"""Our Daphne around a tiny application, with its time limits cut short. It prints its port."""

import asyncio
import socket

from chatsite.gateway.lifeline import exit_with_parent
from chatsite.server import limits

CHUNK = b"x" * 65536
chunks_sent = 0


async def application(scope, receive, send):
    await (serve_http if scope["type"] == "http" else serve_socket)(scope, receive, send)


async def serve_http(scope, receive, send):
    global chunks_sent
    size = 0
    while (message := await receive()).get("more_body"):
        size += len(message["body"])
    await send({"type": "http.response.start", "status": 200, "headers": []})
    if scope["path"] == "/export":
        for chunks_sent in range(1, 1001):  # noqa: B007
            await send({"type": "http.response.body", "body": CHUNK, "more_body": True})
    if scope["path"] == "/broken":
        await send({"type": "http.response.body", "body": CHUNK, "more_body": True})
        raise RuntimeError("halfway")
    count = chunks_sent if scope["path"] == "/progress" else size + len(message["body"])
    await send({"type": "http.response.body", "body": b"%d" % count})


async def serve_socket(scope, receive, send):
    await receive()
    if scope["path"] == "/refused":
        await send({"type": "websocket.close", "reason": "Not\r\nhere"})
        return
    await send({"type": "websocket.accept"})
    if scope["path"] == "/long":
        await send({"type": "websocket.send", "text": "x" * (limits.SOCKET_MESSAGE_BYTES + 1)})
    if scope["path"] == "/deaf":
        await asyncio.Event().wait()
    while "text" in (message := await receive()):
        if scope["path"] == "/slow":
            await asyncio.sleep(0.001)
        await send({"type": "websocket.send", "text": message["text"]})


if __name__ == "__main__":
    limits.REQUEST_SECONDS = limits.STALL_SECONDS = 4
    exit_with_parent()
    from chatsite.server.daphne_server import BoundedServer

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    BoundedServer(application, listener).run()
