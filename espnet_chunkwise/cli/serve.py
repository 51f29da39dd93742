"""Serve live recognition over WebSocket, a page to try it, and OpenAI's transcription API."""

import argparse
import os
from dataclasses import fields

from espnet_chunkwise.cli.recogniser import add_model_arguments, load_recogniser
from espnet_chunkwise.errors import require
from espnet_chunkwise.server.settings import Access, Limits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--host", default=Access.host, help="[%(default)s]")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one [%(default)s]")
    parser.add_argument(
        "--token",
        default=os.environ.get("CHUNKWISE_TOKEN"),
        help="what clients must present; CHUNKWISE_TOKEN keeps it out of the process list",
    )
    parser.add_argument(
        "--allow_origin",
        action="append",
        default=[],
        metavar="URL",
        help="another site whose pages may connect, such as https://example.org",
    )
    group = parser.add_argument_group("limits")
    for limit in fields(Limits):
        meaning = f"{limit.metadata['help']} [%(default)s]"
        group.add_argument(
            f"--{limit.name}",
            type=type(limit.default),
            default=limit.default,
            metavar="N",
            help=meaning,
        )


def run(args: argparse.Namespace) -> None:
    import asyncio

    require(args.token != "", "the token is empty")
    require(args.host != "", "--host is empty; 0.0.0.0 listens on every address")
    require(0 <= args.port < 1 << 16, f"--port {args.port} is not from 0 to 65535")
    origins = [origin.rstrip("/") for origin in args.allow_origin]
    access = Access(host=args.host, token=args.token, origins=origins)
    limits = Limits(**{limit.name: getattr(args, limit.name) for limit in fields(Limits)})
    from espnet_chunkwise.server.app import serve

    asyncio.run(serve(load_recogniser(args), access, limits, args.port))
