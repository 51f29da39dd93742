"""The driver behind asr.sh, run in the recipe's folder."""

import sys
from collections.abc import Sequence

from espnet_chunkwise.errors import exit_on_user_error
from espnet_chunkwise.recipe.options import parse_options
from espnet_chunkwise.recipe.stages import STAGES, check_stages, import_quietly, run_stages


def main(arguments: Sequence[str]) -> None:
    listing = "".join(f"\n  {number:2}  {stage[2]}" for number, stage in STAGES.items())
    with exit_on_user_error():
        options = parse_options(arguments, f"stages:{listing}")
        if options.study:
            return import_quietly("study.running").run_study(options)
        check_stages(options)
        run_stages(options)


if __name__ == "__main__":
    main(sys.argv[1:])
