"""Streaming speech recognition for ESPnet2 with the Chunkwise Aligner and CHAT."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from espnet_chunkwise.streaming.speech2text import Speech2Text

__all__ = ["Speech2Text"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that commands without a model start without torch.
    if name == "Speech2Text":
        from espnet_chunkwise.streaming.speech2text import Speech2Text

        return Speech2Text
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
