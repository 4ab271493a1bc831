"""The ASGI application. `serve` runs it together with the jobs that it relies on."""

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application
from django.urls import path

from chatsite.chat.consumer import ChatConsumer

application = ProtocolTypeRouter(
    {
        "http": get_asgi_application(),
        "websocket": URLRouter([path("ws/chat/", ChatConsumer.as_asgi())]),  # type: ignore[arg-type, list-item]
    }
)
