"""Finding the scored decodings of experiments."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from espnet_chunkwise.data.tables import read_table, read_yaml
from espnet_chunkwise.errors import require
from espnet_chunkwise.stamps import Stamp, digest_path


@dataclass(frozen=True)
class System:
    """One model, decoded one way, on one data set."""

    name: str
    decoded: Path

    @property
    def experiment(self) -> Path:
        return self.decoded.parents[1]

    def training_utterances(self) -> set[tuple[str, str]] | None:
        """Ids with their lengths."""
        shapes = self.experiment / "targets" / "train" / "speech_shape"
        return set(read_table(shapes).items()) if shapes.exists() else None

    def check_current(self) -> None:
        """By the files in the experiment alone, so that it works from any folder."""
        for folder in (self.decoded, self.decoded / "score_wer"):
            stamp = Stamp.read(folder)
            for name, digest in stamp.inputs.items() if stamp else ():
                path = Path(name)
                own = self.decoded / "text" if path.name == "text" else self.experiment / path.name
                is_own = path.parent.name in (self.experiment.name, self.decoded.name)
                require(
                    not (is_own and own.is_file()) or digest_path(own) == digest,
                    f"{own} has changed since {folder} was made: run again from stage 12",
                )


def _scored(path: Path) -> list[Path]:
    require(path.is_dir(), f"{path}: no such experiment folder")
    pattern = "[!.]*/[!.]*/score_wer" if (path / "config.yaml").exists() else "[!.]*/score_wer"
    found = sorted(folder.parent for folder in path.absolute().glob(pattern))
    require(bool(found), f"{path} has no scored decoding: run stages 12 and 13")
    return found


def find_systems(paths: Sequence[Path], data_set: str | None) -> list[System]:
    """Set by set, in the order given."""
    scored = {path: _scored(path) for path in paths}
    names = [data_set]
    if data_set is None:
        common = set.intersection(*({f.name for f in folders} for folders in scored.values()))
        require(bool(common), "the experiments have not scored any set in common")
        config = read_yaml(scored[paths[0]][0].parents[1] / "config.yaml")
        valid = {Path(p).parent.name for p, *_ in config["valid_data_path_and_name_and_type"]}
        names = [*sorted(common - valid or common)]
    experiments = {folders[0].parents[1] for folders in scored.values()}
    has_twins = len({experiment.name for experiment in experiments}) < len(experiments)
    systems = []
    for name in names:
        chosen = {path: [f for f in folders if f.name == name] for path, folders in scored.items()}
        for path, folders in chosen.items():
            require(bool(folders), f"{path} has not scored the set {name}")
        decodings = list(dict.fromkeys(folder for folders in chosen.values() for folder in folders))
        for folder in decodings:
            experiment = folder.parents[1]
            label = str(experiment) if has_twins else experiment.name.removeprefix("asr_")
            if sum(other.parents[1] == experiment for other in decodings) > 1:
                label += f"/{folder.parent.name}"
            systems.append(System(label, folder))
            systems[-1].check_current()
    return systems
