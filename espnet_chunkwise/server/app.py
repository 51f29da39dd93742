"""The routes, and running them until a signal arrives."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from espnet_chunkwise.errors import warn
from espnet_chunkwise.server.batcher import Batcher
from espnet_chunkwise.server.guard import Refusal, guard, is_loopback
from espnet_chunkwise.server.live import serve_stream
from espnet_chunkwise.server.settings import Access, Limits
from espnet_chunkwise.server.uploads import serve_upload
from espnet_chunkwise.streaming.speech2text import Speech2Text

type Endpoint = Callable[[web.Request, Batcher, Limits], Awaitable[web.StreamResponse]]


def make_app(batcher: Batcher, access: Access, limits: Limits) -> web.Application:
    page = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    connections = 0

    def counted(endpoint: Endpoint) -> Handler:
        async def handler(request: web.Request) -> web.StreamResponse:
            nonlocal connections
            if connections >= limits.max_connections:
                raise Refusal(503, f"the server has its {limits.max_connections} connections")
            connections += 1
            try:
                return await endpoint(request, batcher, limits)
            finally:
                connections -= 1

        return handler

    async def index(request: web.Request) -> web.Response:
        return web.Response(
            text=page, content_type="text/html", headers={"X-Frame-Options": "DENY"}
        )

    async def health(request: web.Request) -> web.Response:
        return web.json_response({"status": "ok", "connections": connections})

    app = web.Application(middlewares=[guard(access)])
    app.router.add_get("/", index)
    app.router.add_get("/health", health)
    app.router.add_get("/v1/stream", counted(serve_stream))
    app.router.add_post("/v1/audio/transcriptions", counted(serve_upload))
    return app


async def serve(speech2text: Speech2Text, access: Access, limits: Limits, port: int) -> None:
    if access.token is None and not is_loopback(access.host):
        warn(f"anyone who can reach {access.host} can use this server; set CHUNKWISE_TOKEN")
    batcher = Batcher(speech2text)
    runner = web.AppRunner(
        make_app(batcher, access, limits),
        access_log=None,  # a URL may hold the token
        handler_cancellation=True,
        keepalive_timeout=limits.idle_seconds,
        shutdown_timeout=2,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, access.host, port).start()
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        host = f"[{access.host}]" if ":" in access.host else access.host
        print(f"listening on http://{host}:{runner.addresses[0][1]}", file=sys.stderr, flush=True)
        await stop.wait()
    finally:
        await runner.cleanup()
        batcher.close()
