"""The WebSocket endpoint: raw audio in, events out."""

import asyncio
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.server.batcher import Batcher
from espnet_chunkwise.server.settings import Limits
from espnet_chunkwise.streaming.formats import Events
from espnet_chunkwise.streaming.pcm import PcmDecoder

END_OF_AUDIO = "end"


async def serve_stream(
    request: web.Request, batcher: Batcher, limits: Limits
) -> web.StreamResponse:
    socket = web.WebSocketResponse(
        max_msg_size=limits.max_message_kb * 1024 + 1, compress=False, timeout=2
    )
    await socket.prepare(request)
    with suppress(ConnectionError, TimeoutError):
        try:
            await _converse(socket, request, batcher, limits.idle_seconds)
        except UserError as error:
            async with asyncio.timeout(limits.idle_seconds):
                await socket.send_json({"type": "error", "message": str(error)})
                await socket.close(code=WSCloseCode.POLICY_VIOLATION)
    return socket


def _number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    require(text.isdecimal() and len(text) < 10, f"{name} must be a whole number")
    return int(text)


async def _converse(
    socket: web.WebSocketResponse, request: web.Request, batcher: Batcher, idle_seconds: float
) -> None:
    speech2text = batcher.speech2text
    stream = speech2text.stream(_number(request, "sample_rate", speech2text.sample_rate))
    decode = PcmDecoder(
        request.query.get("sample_format", "s16le"), _number(request, "channels", 1)
    )
    events = Events(speech2text.options.nbest)
    has_ended = False
    while not has_ended:
        try:
            # Around receive, not inside it, so that pings alone do not hold a place.
            async with asyncio.timeout(idle_seconds):
                message = await socket.receive()
        except TimeoutError:
            raise UserError(f"no audio for {idle_seconds:g} s") from None
        if message.type == WSMsgType.BINARY:
            stream.feed(decode(message.data))
        elif message.type == WSMsgType.TEXT:
            require(
                message.data.strip() == END_OF_AUDIO, "send audio as binary, then the text `end`"
            )
            stream.end()
            has_ended = True
        else:
            return
        if stream.ready_blocks or has_ended:
            await batcher.advance(stream)
            async with asyncio.timeout(idle_seconds):  # a client that does not read
                for event in events(stream.result):
                    await socket.send_json(event)
