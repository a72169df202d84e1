"""Runs the page on a socket, and keeps it to this machine.

Gradio's own `launch` is not used, since it can open a tunnel or start Node, and asks the network
about itself. Of Gradio's many routes, only those that the page needs can be reached.
"""

import contextlib
import os
import re
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence

# Gradio reads some of its variables on import. They can switch on analytics, sharing and more.
for _name in [name for name in os.environ if name.startswith("GRADIO_")]:
    del os.environ[_name]
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"

import uvicorn  # noqa: E402
from fastapi import FastAPI, Request, Response  # noqa: E402
from fastapi.responses import PlainTextResponse  # noqa: E402

from . import page  # noqa: E402
from .models import Model  # noqa: E402

_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::\d+)?")  # A tunnel may change the port.
_ROUTES = re.compile(
    r"GET /(?:theme\.css|manifest\.json|favicon\.ico|(?:assets|static)/.+)?"
    r"|POST /gradio_api/component_server/"
)
_MOST_BYTES = 2 << 20  # Of a request. The page cuts a text or a file just past its limit.
# Gradio's scripts need the two unsafe permissions. Nothing may be fetched from anywhere else.
_POLICY = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' data:; "
    "form-action 'none'; frame-ancestors 'none'"
)


@contextlib.contextmanager
def serving(models: Sequence[Model], listener: socket.socket) -> Iterator[threading.Thread]:
    """Requests wait in the socket's queue until the server's thread is ready for them."""
    app = FastAPI(openapi_url=None)
    app.middleware("http")(_guard)
    page.mount(app, models)
    config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join()


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    if refusal := _refusal(request):
        return PlainTextResponse(refusal[1], refusal[0])
    request.scope["query_string"] = b""  # With ?deep_link=, Gradio would read a stored session.
    response = await answer(request)
    response.headers["Content-Security-Policy"] = _POLICY
    return response


def _refusal(request: Request) -> tuple[int, str] | None:
    """Another site's page can reach loopback under its own name, or post to it across origins."""
    headers = request.headers
    if not _HOST.fullmatch(host := headers.get("host", "")):
        return 400, "This server answers only as 127.0.0.1 or localhost."
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return 403, "This server answers only its own page."
    if not _ROUTES.fullmatch(f"{request.method} {request.scope['path']}"):
        return 404, "There is no such page."
    if request.method == "POST":
        if headers.get("content-type") != "application/json":
            return 415, "A request must be JSON."
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdecimal() or int(length) > _MOST_BYTES:
            return 413, f"A request must state its length, of at most {_MOST_BYTES >> 20} MB."
    return None
