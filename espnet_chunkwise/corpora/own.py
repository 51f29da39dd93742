"""A user's own corpus: a table of audio files and texts, or Kaldi data folders."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from espnet_chunkwise.corpora.sets import corpus_parser, is_audio, write_sets
from espnet_chunkwise.data.folder import Utterance, raise_problems, read_folder
from espnet_chunkwise.data.spreadsheets import column_name, read_rows
from espnet_chunkwise.errors import UserError, exit_on_user_error, require, warn
from espnet_chunkwise.stamps import STAMP

SETS = ("train", "dev", "test")
_NAMES = {
    "audio": ("audio", "path", "file", "file_name", "wav", "audio_filepath"),
    "text": ("text", "sentence", "transcript", "transcription"),
    "speaker": ("speaker", "speaker_id", "client_id"),
    "set": ("set", "split"),
}
_SET_NAMES = {"valid": "dev", "validation": "dev"}
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 2000
_LEAST_SPEAKERS = 10


def _columns(table: Path, header: Sequence[str], text_column: str | None) -> dict[str, str]:
    names = _NAMES | ({"text": (column_name(text_column),)} if text_column else {})
    found = {role: [name for name in own if name in header] for role, own in names.items()}
    for role, candidates in found.items():
        require(
            len(candidates) < 2, f"{table}: {' and '.join(candidates)} could both be the {role}"
        )
    listing = f"its first line names {', '.join(filter(None, header))}"
    require(
        bool(found["text"]),
        f"{table}: no column is called {names['text'][0]}; {listing}. Choose one with "
        "--local_data_opts '--text_column NAME'",
    )
    require(
        bool(found["audio"]) or "id" in header, f"{table}: no column is called audio; {listing}"
    )
    return {role: candidates[0] for role, candidates in found.items() if candidates}


def read_corpus_table(
    table: Path, audio_dir: Path | None = None, text_column: str | None = None
) -> dict[str, list[Utterance]]:
    """The utterances by the set that the table gives them, or under "" if it gives none."""
    rows = list(read_rows(table))
    require(bool(rows), f"{table}: has no rows below its header")
    columns, root = _columns(table, list(rows[0][1]), text_column), audio_dir or table.parent
    by_stem = {} if "audio" in columns else _files_by_stem(root)
    sets: dict[str, list[Utterance]] = defaultdict(list)
    problems: list[str] = []
    first_lines: dict[str, int] = {}
    for line, row in rows:
        cell = {role: row[name] for role, name in columns.items()}
        try:
            utterance = _utterance(row | cell, root, by_stem)
            earlier = first_lines.setdefault(utterance.id, line)
            require(earlier == line, f"{utterance.id} is on line {earlier} too")
            name = _SET_NAMES.get(name := cell.get("set", "").casefold(), name)
            require(name in SETS or "set" not in cell, f"the set is `{name}`, not one of {SETS}")
            sets[name].append(utterance)
        except UserError as error:
            problems.append(f"{table}:{line}: {error}")
    raise_problems(table, problems)
    return sets


def _files_by_stem(root: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for folder, subfolders, names in root.walk():
        if STAMP in names:  # a recipe's dump, whose files are numbered
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for file in filter(is_audio, (folder / name for name in names)):
            found[file.stem].append(file)
    return found


def _utterance(row: dict[str, str], root: Path, by_stem: dict[str, list[Path]]) -> Utterance:
    if "audio" in row:
        path = root / row["audio"].replace("\\", "/")
        require(path.is_file() and not path.name.endswith("|"), f"{path}: no such audio file")
        name, source = str(Path(row["audio"]).with_suffix("")).strip("/."), str(path.absolute())
    else:
        name, files = row["id"], by_stem.get(row["id"], [])
        require(bool(files), f"{name} has no audio file under {root}")
        require(len(files) == 1, f"{name} could be {' or '.join(map(str, files[:3]))}")
        source = str(files[0].absolute())
    recording, start, end = None, 0.0, math.inf
    if "start" in row or "end" in row:
        try:
            if any(cells := (row.get("start", ""), row.get("end", ""))):
                start, end = map(float, cells)
        except ValueError:
            start = math.nan
        require(0 <= start < end, "start and end must both be seconds such as 1.25, start first")
        recording, name = "_".join(name.split()), f"{name}-{round(1000 * start):08}"
    key = "_".join((row.get("id") or name).split())
    return Utterance(
        id=key,
        source=source,
        text=" ".join(row["text"].split()),
        speaker="_".join(row.get("speaker", "").split()) or key,
        recording=recording,
        start=start,
        end=end,
    )


def _draw(groups: Sequence[str], names: Sequence[str]) -> dict[str, str] | None:
    """The set of each group that is held out, or None if the small groups do not suffice."""
    sizes, wanted = Counter(groups), math.ceil(min(_HELD_OUT_SHARE * len(groups), _MOST_HELD_OUT))
    small = (group for group, size in sizes.items() if size <= 2 * wanted)
    remaining = sorted(small, key=lambda group: (zlib.crc32(group.encode()), group), reverse=True)
    set_of = {}
    for name in names:
        taken = 0
        while taken < wanted:
            if not remaining:
                return None
            set_of[group := remaining.pop()] = name
            taken += sizes[group]
    return set_of if len(set_of) < len(sizes) else None


def hold_out(utterances: Sequence[Utterance], names: Sequence[str]) -> dict[str, list[Utterance]]:
    """Take a tenth for each named set, and leave the rest to train on. Row order has no effect."""
    groups = [utterance.speaker for utterance in utterances]
    if not (_LEAST_SPEAKERS <= len(set(groups)) < len(groups) and (set_of := _draw(groups, names))):
        warn(f"{' and '.join(names)} may share speakers with train: too few can be held out")
        groups = [utterance.id for utterance in utterances]
        set_of = _draw(groups, names)
    if not set_of:
        raise UserError(f"{len(groups)} utterances are too few to split into sets")
    return {
        name: [u for u, g in zip(utterances, groups, strict=True) if set_of.get(g, "train") == name]
        for name in ("train", *names)
    }


def prepare(
    corpus: Path, data: Path, audio_dir: Path | None = None, text_column: str | None = None
) -> None:
    require(
        corpus.resolve() not in [(data / name).resolve() for name in SETS],
        f"--corpus {corpus} is a folder that this stage writes; move it, or leave --corpus out",
    )
    if corpus.is_file():
        sets = read_corpus_table(corpus, audio_dir, text_column)
    elif (corpus / "wav.scp").exists():
        sets = {"": read_folder(corpus)}
    else:
        sets = {}
        for folder in sorted(path.parent for path in corpus.glob("*/wav.scp")):
            if (name := _SET_NAMES.get(folder.name, folder.name)) in SETS and name not in sets:
                sets[name] = read_folder(folder)
            else:
                warn(f"{folder} is not used: the sets are {', '.join(SETS)}")
    training = sets.pop("", None) or sets.get("train")
    if not training:
        raise UserError(f"{corpus}: found no training set: no table, wav.scp or train/wav.scp")
    if missing := [name for name in SETS[1:] if name not in sets]:
        sets |= hold_out(training, missing)
    write_sets(data, {name: sorted(sets[name], key=lambda u: u.id) for name in SETS})


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--audio_dir", type=Path, help="where its audio is [beside the table]")
    parser.add_argument("--text_column", help="the column to train on [text]")
    args = parser.parse_args()
    with exit_on_user_error():
        # Without --corpus, data/ holds the user's folders already.
        if args.corpus and Path(args.corpus).resolve() != Path("data").resolve():
            prepare(Path(args.corpus), Path("data"), args.audio_dir, args.text_column)


if __name__ == "__main__":
    main()
