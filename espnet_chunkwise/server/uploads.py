"""POST /v1/audio/transcriptions, in the form of OpenAI's API."""

import asyncio
import tempfile
from typing import IO

import numpy as np
import soundfile
from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError

from espnet_chunkwise.data.audio import check_rate, open_audio_data
from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.server.batcher import PIECE_SECONDS, Batcher
from espnet_chunkwise.server.guard import Refusal
from espnet_chunkwise.server.settings import Limits
from espnet_chunkwise.streaming.files import read_pieces
from espnet_chunkwise.streaming.formats import subtitles, transcript_json
from espnet_chunkwise.streaming.transcript import Transcript

_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")
_MAX_FIELDS, _MAX_FIELD_BYTES = 64, 1 << 16


async def serve_upload(
    request: web.Request, batcher: Batcher, limits: Limits
) -> web.StreamResponse:
    with tempfile.TemporaryFile() as file:
        try:
            fields = await _receive(request, file, limits)
        except TimeoutError:
            raise Refusal(408, f"the upload stalled for {limits.idle_seconds:g} s") from None
        except UserError:
            raise
        except (ValueError, RuntimeError, HttpProcessingError, ConnectionError):
            raise UserError("the multipart form is malformed or incomplete") from None
        kind = fields.get("response_format", "json")
        require(kind in _FORMATS, f"response_format must be one of {', '.join(_FORMATS)}")
        require(fields.get("stream", "").lower() != "true", "for live results, use /v1/stream")
        require("file" in fields, "the form has no `file`")
        file.seek(0)
        with open_audio_data(file, fields["file"]) as audio:
            transcript = await _transcribe(audio, batcher, limits)
    if kind == "json":
        return web.json_response({"text": transcript.text})
    if kind == "verbose_json":
        details = transcript_json(transcript, batcher.speech2text.options.nbest)
        return web.json_response(
            {"task": "transcribe", "language": fields.get("language", "")} | details
        )
    return web.Response(
        text=transcript.text + "\n" if kind == "text" else subtitles(transcript, kind)
    )


async def _receive(request: web.Request, file: IO[bytes], limits: Limits) -> dict[str, str]:
    """Write the form's file to `file`, and give the other fields, with its name as `file`."""
    require(request.content_type == "multipart/form-data", "send a multipart/form-data form")
    most = limits.max_upload_mb << 20
    too_large = Refusal(413, f"an upload may have {limits.max_upload_mb} MB at most")
    if (request.content_length or 0) > most + _MAX_FIELD_BYTES:
        raise too_large
    fields: dict[str, str] = {}
    async with asyncio.timeout(limits.idle_seconds) as deadline:
        reader = await request.multipart()
        for _ in range(_MAX_FIELDS):
            if (part := await reader.next()) is None:
                return fields
            if not isinstance(part, BodyPartReader):
                raise ValueError
            require(not (part.name == "file" and "file" in fields), "send one file at a time")
            value = b""
            while data := await part.read_chunk(1 << 16):
                deadline.reschedule(asyncio.get_running_loop().time() + limits.idle_seconds)
                if part.name == "file":
                    file.write(data)
                else:
                    value += data
                if file.tell() > most or len(value) > _MAX_FIELD_BYTES:
                    raise too_large
            fields[part.name or ""] = (
                (part.filename or "file") if part.name == "file" else value.decode()
            )
    raise UserError(f"the form may have {_MAX_FIELDS} fields at most")


async def _transcribe(audio: soundfile.SoundFile, batcher: Batcher, limits: Limits) -> Transcript:
    speech2text, rate = batcher.speech2text, check_rate(audio.samplerate)
    if audio.frames > limits.max_upload_seconds * rate:
        raise Refusal(413, f"an upload may last {limits.max_upload_seconds} s at most")
    speech2text.check_duration(audio.frames / rate)
    pieces = read_pieces(audio, 0, audio.frames, PIECE_SECONDS)
    if not speech2text.runtime.can_stream:
        # Read here: the file closes when its client leaves, even if the worker is busy.
        samples = np.concatenate([np.empty(0, np.float32), *pieces])
        return await batcher.run(lambda: speech2text.transcribe([samples], rate)[0])
    stream = speech2text.stream(rate)
    for piece in pieces:
        stream.feed(piece)
        await batcher.advance(stream)
    stream.end()
    await batcher.advance(stream)
    return stream.result
