"""The server's address, access rules and limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from espnet_chunkwise.errors import require


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_connections: int = field(default=128, metadata={"help": "streams and uploads at a time"})
    max_message_kb: int = field(default=1024, metadata={"help": "one WebSocket message"})
    max_upload_mb: int = field(default=100, metadata={"help": "one uploaded file"})
    max_upload_seconds: int = field(default=7200, metadata={"help": "the audio in one upload"})
    idle_seconds: float = field(default=60.0, metadata={"help": "a client's silence on the wire"})

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value > 0, f"--{name} must be positive, not {value}")


@dataclass(frozen=True, kw_only=True)
class Access:
    host: str = "127.0.0.1"
    token: str | None = None
    origins: Sequence[str] = ()
    """Web pages besides the server's own that may connect, such as https://example.org."""
