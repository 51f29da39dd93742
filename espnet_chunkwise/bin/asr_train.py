"""Train with ESPnet's trainer and its flags: python -m espnet_chunkwise.bin.asr_train."""

from collections.abc import Sequence

from espnet_chunkwise.errors import exit_on_user_error
from espnet_chunkwise.tasks import choose_task


def main(arguments: Sequence[str] | None = None) -> None:
    with exit_on_user_error():
        choose_task(arguments).main(cmd=arguments)


if __name__ == "__main__":
    main()
