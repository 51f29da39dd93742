"""The WebSocket endpoint: raw audio in, events out."""

import asyncio
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.server.batcher import PIECE_SECONDS, Batcher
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
    rate = _number(request, "sample_rate", speech2text.sample_rate)
    stream = speech2text.stream(rate)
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
            samples = decode(message.data)
            for start in range(0, len(samples), PIECE_SECONDS * rate):
                stream.feed(samples[start : start + PIECE_SECONDS * rate])
                await batcher.advance(stream)
        elif message.type == WSMsgType.TEXT:
            require(
                message.data.strip() == END_OF_AUDIO, "send audio as binary, then the text `end`"
            )
            stream.end()
            await batcher.advance(stream)
            has_ended = True
        else:
            return
        async with asyncio.timeout(idle_seconds):  # a client that does not read
            for event in events(stream.result):
                await socket.send_json(event)
