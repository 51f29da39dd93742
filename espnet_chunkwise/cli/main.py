"""Results go to standard output; progress and errors go to standard error."""

import argparse
import signal
from collections.abc import Sequence

from espnet_chunkwise.cli import align, compare, export, plot, recipe, score, serve, transcribe
from espnet_chunkwise.errors import exit_on_user_error

# Each module imports what is slow inside its `run`, which keeps --help quick.
COMMANDS = (transcribe, serve, export, recipe, align, plot, score, compare)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="chunkwise", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    with exit_on_user_error():
        try:
            args.run(args)
        except BrokenPipeError:  # as in `chunkwise ... | head`
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.raise_signal(signal.SIGPIPE)
