"""One worker thread that advances all waiting connections' streams in a single batch."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from espnet_chunkwise.streaming.speech2text import Speech2Text
from espnet_chunkwise.streaming.stream import Stream

PIECE_SECONDS = 5
"""The most audio that a connection adds to one batch, which the others wait for."""


class Batcher:
    def __init__(self, speech2text: Speech2Text):
        self.speech2text = speech2text
        self._worker = ThreadPoolExecutor(1)
        self._gathering: tuple[list[Stream], asyncio.Task[None]] | None = None
        self._turn = asyncio.Lock()

    async def advance(self, stream: Stream) -> None:
        """Recognise what `stream` was fed. Streams that arrive while a batch runs form the next."""
        if not stream.ready_blocks:
            return
        if self._gathering is None:
            streams: list[Stream] = []
            self._gathering = (streams, asyncio.create_task(self._run_batch(streams)))
        streams, task = self._gathering
        streams.append(stream)
        # Shielded, so that one client's leaving does not cancel the others' batch.
        await asyncio.shield(task)

    async def _run_batch(self, streams: list[Stream]) -> None:
        async with self._turn:
            self._gathering = None
            await self.run(lambda: self.speech2text.advance(streams))

    async def run[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
