import asyncio
import gc
import io
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from itertools import groupby

import aiohttp
import numpy as np
import openai
import psutil
import pytest
import soundfile
import soxr
from aiohttp.test_utils import TestClient, TestServer
from tones import PITCHES, RATE, sentences, speak

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.server.app import make_app
from espnet_chunkwise.server.batcher import Batcher
from espnet_chunkwise.server.settings import Access, Limits
from espnet_chunkwise.streaming.stream import Stream

TEXT = "DO MI RE FA"
pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def serving(pack):
    @asynccontextmanager
    async def start(speech2text=None, access=None, **limits):
        batcher = Batcher(speech2text or Speech2Text.from_pretrained(pack))
        server = TestServer(make_app(batcher, access or Access(), Limits(**limits)))
        async with TestClient(server, connector=aiohttp.TCPConnector(limit=0)) as client:
            yield client
        batcher.close()

    return start


def pcm(text, rate=RATE, channels=1):
    samples = soxr.resample(speak(text)[0], RATE, rate)
    return (np.stack([samples] * channels, 1) * 32767).astype("<i2")


def wav(text, rate=RATE, channels=1):
    soundfile.write(file := io.BytesIO(), pcm(text, rate, channels), rate, format="WAV")
    return file.getvalue()


async def converse(client, audio, drop=False, **query):
    socket = await client.ws_connect("/v1/stream", params=query)
    data = audio.tobytes()
    for start in range(0, len(data) // (1 + drop), 3001):  # odd, so samples are split
        await socket.send_bytes(data[start : start + 3001])
        await asyncio.sleep(0)
    if drop:
        socket._response.connection.transport.abort()
        return None
    await socket.send_str("end")
    return [message.json() async for message in socket]


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (8000, 1), (48000, 2)])
async def test_a_stream_gets_partials_segments_and_the_final_text(serving, rate, channels):
    async with serving() as client:
        audio = pcm("DO MI, RE FA", rate, channels)
        events = await converse(client, audio, sample_rate=rate, channels=channels)
    assert events[0]["type"] == "partial"
    assert [event["text"] for event in events if event["type"] == "segment"] == ["DO MI", "RE FA"]
    assert (events[-1]["type"], events[-1]["text"], len(events[-2]["words"])) == ("final", TEXT, 2)


async def test_clients_that_drop_leave_nothing_behind(serving, pack, monkeypatch):
    speech2text, batch_sizes = Speech2Text.from_pretrained(pack), []
    clips = [pcm(text) for text in sentences(64, longest=8)]
    expected = [speech2text(clip)[0].text for clip in clips[::2]]
    advance = speech2text.advance
    monkeypatch.setattr(speech2text, "advance", lambda s: (batch_sizes.append(len(s)), advance(s)))
    async with serving(speech2text) as client:
        resident = []
        for _ in range(4):
            gc.collect()
            resident.append(psutil.Process().memory_info().rss)
            talks = (converse(client, clip, drop=n % 2) for n, clip in enumerate(clips))
            assert [
                events[-1]["text"] for events in (await asyncio.gather(*talks))[::2]
            ] == expected
        async with asyncio.timeout(10):
            while (await (await client.get("/health")).json())["connections"]:
                await asyncio.sleep(0.01)
        gc.collect()
        assert not [
            s for s in gc.get_objects() if type(s) is Stream and s.grid is speech2text.runtime.grid
        ]
    assert max(batch_sizes) > 8
    assert psutil.Process().memory_info().rss - resident[2] < 64 << 20


async def test_the_openai_client(serving):
    async with serving(access=Access(token="secret")) as client:

        async def transcribe(key="secret", audio=None, **options):
            async with openai.AsyncOpenAI(base_url=str(client.make_url("/v1")), api_key=key) as api:
                file = ("a.wav", audio or wav(TEXT, 48000, 2))
                return await api.audio.transcriptions.create(model="any", file=file, **options)

        assert (await transcribe(language="en")).text == TEXT
        assert (await transcribe(response_format="text")).strip() == TEXT
        assert f"\n{TEXT}\n" in await transcribe(response_format="srt")
        verbose = await transcribe(response_format="verbose_json", timestamp_granularities=["word"])
        assert [word.word for word in verbose.words] == TEXT.split()
        with pytest.raises(openai.AuthenticationError):
            await transcribe("wrong")
        with pytest.raises(openai.BadRequestError, match=r"a\.wav: not readable as audio"):
            await transcribe(audio=b"hello")
        with pytest.raises(openai.BadRequestError, match=r"a\.wav: cut short"):
            await transcribe(audio=wav(TEXT)[:9000])


async def test_access_rules(serving):
    async with serving(access=Access(token="secret", origins=["https://friend.test"])) as client:

        async def status(token="secret", **headers):
            try:
                await (
                    await client.ws_connect("/v1/stream", params={"token": token}, headers=headers)
                ).close()
            except aiohttp.WSServerHandshakeError as refusal:
                return refusal.status

        assert await status() is None
        assert await status(Origin=str(client.make_url("")).rstrip("/")) is None
        assert await status(Origin="https://friend.test") is None
        assert await status(token="é") == 401
        assert await status(Origin="https://stranger.test") == await status(Origin="null") == 403
        assert await status(Origin="http://rebound.test", Host="rebound.test") == 403
        assert (await client.get("/health")).status == 200


async def test_limits(serving):
    limits = {
        "max_connections": 1,
        "max_message_kb": 1,
        "max_upload_mb": 1,
        "max_upload_seconds": 1,
    }
    async with serving(**limits) as client:
        for audio, cause in ((wav(TEXT), "1 s at most"), (bytes(2 << 20), "1 MB at most")):
            response = await client.post(
                "/v1/audio/transcriptions", data={"file": io.BytesIO(audio)}
            )
            assert response.status == 413 and cause in await response.text()
        socket = await client.ws_connect("/v1/stream")
        with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
            await client.ws_connect("/v1/stream")
        await socket.send_bytes(bytes(1026))
        assert (await socket.receive()).data == aiohttp.WSCloseCode.MESSAGE_TOO_BIG
    async with serving(idle_seconds=0.3) as client:
        socket = await client.ws_connect("/v1/stream")
        assert [message.json()["message"] async for message in socket] == ["no audio for 0.3 s"]


async def test_bad_streams_are_told_why(serving):
    async with serving() as client:
        for query, data, cause in (
            ({"sample_rate": 7}, b"", "sample rate"),
            ({}, wav("DO"), "start an audio file"),
            ({"sample_format": "f32le"}, np.float32("nan").tobytes(), "NaN"),
        ):
            socket = await client.ws_connect("/v1/stream", params=query)
            await socket.send_bytes(data)
            assert cause in (await socket.receive_json())["message"]


async def test_an_offline_model_takes_uploads_only(serving, overfit):
    async with serving(Speech2Text.from_pretrained(overfit("chunkwise_aligner", None))) as client:
        form = {"file": io.BytesIO(wav("DO RE MI"))}
        assert await (await client.post("/v1/audio/transcriptions", data=form)).json() == {
            "text": "DO RE MI"
        }
        assert (
            "cannot stream"
            in (await (await client.ws_connect("/v1/stream")).receive_json())["message"]
        )


def tones_in(samples, rate):
    """The words by their pitches, with repeats left out."""
    size = rate // 50
    pieces = samples[: len(samples) // size * size].reshape(-1, size)
    peaks = 50 * np.abs(np.fft.rfft(pieces[pieces.std(1) > 0.15])).argmax(1)
    names = {pitch: word for word, pitch in PITCHES.items()}
    return " ".join(names[pitch] for pitch, _ in groupby(p for p in peaks if p in names))


@pytest.mark.slow
def test_the_page_in_chromium(pack, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    (tmp_path / "microphone.wav").write_bytes(wav(f", {TEXT}, ,", 48000))
    (tmp_path / "file.wav").write_bytes(wav("FA FA RE", 44100, 2))
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={tmp_path}/microphone.wav%noloop"]
    command = [f"{sys.prefix}/bin/chunkwise", "serve", pack, "--port", "0"]
    environment = os.environ | {"CHUNKWISE_TOKEN": "secret"}
    server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
    try:
        url = server.stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
            page.goto(url)
            page.set_input_files("#file", tmp_path / "file.wav")
            expect(page.locator("#status")).to_contain_text("token is wrong")
            page.fill("#token", "secret")
            frames = []
            page.on("websocket", lambda ws: ws.on("framesent", lambda frame: frames.append(frame)))
            page.click("#microphone")
            expect(page.locator("#transcript")).to_contain_text("FA", timeout=30000)
            page.click("#microphone")
            expect(page.locator("#status")).to_have_text("Finished.")
            # On a busy machine the fake microphone stutters, and a tone with a gap in it is two
            # words. So the text is checked against the audio that was sent, and that by itself.
            sent = np.frombuffer(b"".join(f for f in frames if f != "end"), np.float32)
            rate = page.evaluate("new AudioContext().sampleRate")
            assert tones_in(sent, rate) == TEXT
            heard = Speech2Text.from_pretrained(pack)(sent, rate)[0].text
            expect(page.locator("#transcript")).to_have_text(heard)
            page.set_input_files("#file", tmp_path / "file.wav")
            expect(page.locator("#transcript")).to_have_text("FA FA RE")
            page.screenshot(path=tmp_path / "page.png")
    finally:
        server.terminate()
        assert server.communicate(timeout=20)[1] == "" and server.returncode == 0
