"""CoVoST 2: English clips of Common Voice 4, with their translations."""

from pathlib import Path

from espnet_chunkwise.corpora.commonvoice import clips_of, read_clips
from espnet_chunkwise.corpora.sets import corpus_parser, supplied, write_sets
from espnet_chunkwise.data.spreadsheets import read_rows
from espnet_chunkwise.errors import exit_on_user_error, require

_SPLITS = {"train": "train", "train_covost": "train", "dev": "dev", "test": "test"}


def prepare(corpus: Path, language: str, data: Path) -> None:
    """`corpus` has validated.tsv and clips/ from Common Voice, and CoVoST's table beside them."""
    table = corpus / f"covost_v2.en_{language}.tsv"
    require(table.is_file(), f"{table} is missing: unpack CoVoST 2's translations there")
    rows = {
        row["path"].removesuffix(".mp3"): row
        for _, row in read_rows(table, "path", "translation", "split")
        if row["split"] in _SPLITS
    }

    def translation(clip: dict[str, str]) -> str:
        text = rows.get(clip["path"].removesuffix(".mp3"), {}).get("translation", "")
        return " ".join(text.replace('\\"', '"').split())

    unused: dict[str, str] = {}
    columns = ("path", "client_id", "sentence")
    found = read_clips(corpus / "validated.tsv", clips_of(corpus), translation, columns, unused)
    sets = {
        f"{name}_{language}": [u for u in found if _SPLITS[rows[u.id]["split"]] == name]
        for name in ("train", "dev", "test")
    }
    lost = rows.keys() - {utterance.id for utterance in found}
    write_sets(data, sets, {key: unused.get(key, "is not in validated.tsv") for key in lost})


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("--lang", required=True, help="the target: de, zh-CN, ca and so on")
    args = parser.parse_args()
    with exit_on_user_error():
        prepare(supplied(args.corpus, "COVOST2"), args.lang, Path("data"))


if __name__ == "__main__":
    main()
