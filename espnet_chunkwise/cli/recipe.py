"""Make a recipe folder of your own from one of ours. It needs no checkout."""

import argparse
import shlex
import shutil
import sys
from pathlib import Path

from espnet_chunkwise.errors import require

_RECIPES = Path(__file__).parents[1] / "egs2"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = sorted(path.parts[-3] for path in _RECIPES.glob("*/*/run.sh"))
    parser.add_argument("name", choices=names, help="own is for your own data")
    parser.add_argument("folder", type=Path, help="the new folder")


def run(args: argparse.Namespace) -> None:
    folder: Path = args.folder.resolve()
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{args.folder} exists and is not an empty folder",
    )
    [source] = (path.parent for path in (_RECIPES / args.name).glob("*/run.sh"))
    folder.mkdir(parents=True, exist_ok=True)
    for part in ("conf", "local"):
        shutil.copytree(source / part, folder / part)
    for path in (*source.glob("*.sh"), source / "README.md"):
        shutil.copyfile(path, folder / path.name)
    (folder / "path.sh").write_text(
        "# shellcheck shell=bash\n"
        "# The Python that made this folder, unless --python names another.\n"
        f'if [ -z "${{python:-}}" ]; then python={shlex.quote(sys.executable)}; fi\n'
        "export python PYTHONUTF8=1\n",
        encoding="utf-8",
    )
    for script in (folder / "run.sh", folder / "asr.sh", *folder.glob("local/*.sh")):
        script.chmod(0o755)
    print(f"made {args.folder}; see its README.md, and run ./run.sh there", file=sys.stderr)
