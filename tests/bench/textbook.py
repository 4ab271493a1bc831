"""The baseline: a Channels relay as a tutorial would write it, with no database, under stock Daphne."""

import asyncio
import json
import os

import httpx
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings

settings.configure()
client = httpx.AsyncClient(timeout=60, limits=httpx.Limits(max_connections=None), trust_env=False)


class Relay(AsyncJsonWebsocketConsumer):
    async def receive_json(self, content):
        if content["type"] == "send":
            self.task = asyncio.create_task(self.relay(content["chat"], content["text"]))
        else:
            self.task.cancel()

    async def relay(self, chat, text):
        body = {"model": "bench", "stream": True, "messages": [{"role": "user", "content": text}]}
        try:
            async with client.stream(
                "POST", os.environ["UPSTREAM"] + "/chat/completions", json=body
            ) as response:
                async for line in response.aiter_lines():
                    if line.startswith("data: {"):
                        for choice in json.loads(line[6:])["choices"]:
                            if delta := choice["delta"].get("content"):
                                await self.send_json({"type": "delta", "chat": chat, "text": delta})
        finally:
            await self.send_json({"type": "end", "chat": chat, "status": "complete"})


application = Relay.as_asgi()
