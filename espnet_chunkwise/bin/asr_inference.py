"""Decode with ESPnet's flags: python -m espnet_chunkwise.bin.asr_inference."""

import logging
from collections.abc import Sequence

from espnet_chunkwise.errors import exit_on_user_error
from espnet_chunkwise.process import reuse_freed_memory
from espnet_chunkwise.streaming.inference import decode, parse


def main(arguments: Sequence[str] | None = None) -> None:
    with exit_on_user_error():
        args = parse(arguments)
        logging.basicConfig(level=args.log_level, format="%(asctime)s %(levelname)s: %(message)s")
        reuse_freed_memory()
        decode(args)


if __name__ == "__main__":
    main()
