"""A study's YAML: the training settings that its runs share, and how each run differs."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from espnet_chunkwise.alignment.sources import SOURCES
from espnet_chunkwise.data.configs import overlaid, read_config
from espnet_chunkwise.errors import located, name_some, require
from espnet_chunkwise.recipe.options import Options


@dataclass(frozen=True, kw_only=True)
class Run:
    name: str
    family: str
    """The first in its chain of `like`."""
    seeds: int
    align_source: str | None
    config: dict[str, Any]


@dataclass(frozen=True)
class Plan:
    options: Options
    runs: dict[str, Run]
    decodings: dict[str, str]
    """Arguments for asr_inference, by name. The first is the main one."""
    references: list[str]

    @property
    def folder(self) -> Path:
        return Path(self.options.expdir, Path(self.options.study).stem)

    def config_path(self, run: Run, seed: int) -> Path:
        return self.folder / "conf" / f"{run.name}.{seed}.yaml"

    def training(self, run: Run, seed: int) -> Options:
        source = run.align_source or self.options.align_source
        return replace(
            self.options,
            asr_config=str(self.config_path(run, seed)),
            asr_exp=str(self.experiment(run, seed)),
            align_source=source,
            # --align_from belongs to the command's own source.
            align_from=self.options.align_from if source == self.options.align_source else "",
            align_dictionary=self.options.align_dictionary if source == "mfa" else "",
        )

    def decoding(self, run: Run, seed: int, name: str) -> Options:
        arguments = f"{self.options.inference_args} {self.decodings[name]}"
        return replace(self.training(run, seed), inference_tag=name, inference_args=arguments)

    def experiment(self, run: Run, seed: int) -> Path:
        return self.folder / f"{run.name}.{seed}"


def _named(value: object, what: str) -> dict[str, Any]:
    require(isinstance(value, dict) and bool(value), f"{what} needs indented `name: ...` lines")
    assert isinstance(value, dict)
    for name in value:  # they name folders
        require(
            isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name) is not None,
            f"{what}: the name {name} may have only letters, digits, _ and -, and not only digits",
        )
    return value


def _run(name: str, own: object, shared: dict[str, Any], earlier: dict[str, Run]) -> Run:
    require(isinstance(own, dict), "expected indented `key: value` lines")
    assert isinstance(own, dict)
    like, seeds = own.pop("like", None), own.pop("seeds", 1)
    require(like is None or str(like) in earlier, f"like: no run {like} stands before it")
    require(type(seeds) is int and 0 <= seeds <= 100, f"seeds must be from 0 to 100, not {seeds}")
    parent = earlier.get(like)
    source = own.pop("align_source", parent and parent.align_source)
    require(source in (None, *SOURCES), f"align_source must be one of {', '.join(SOURCES)}")
    return Run(
        name=name,
        family=parent.family if parent else name,
        seeds=seeds,
        align_source=source,
        config=overlaid(parent.config if parent else shared, own),
    )


def read_plan(options: Options) -> Plan:
    shared = read_config(Path(options.study))
    with located(options.study):
        listed, decodings = (_named(shared.pop(key, None), key) for key in ("runs", "decodings"))
        references = shared.pop("references", None)
        runs: dict[str, Run] = {}
        for name, own in listed.items():
            with located(name):
                runs[name] = _run(name, {} if own is None else own, shared, runs)
        runs = {name: run for name, run in runs.items() if run.seeds}
        require(bool(runs), "has no runs")
        references = [*runs][:1] if references is None else references
        require(isinstance(references, list), "references must be a list of runs")
        wanted = [*map(str, references), *options.study_runs.split()]
        unknown = [name for name in wanted if name not in runs]
        require(not unknown, f"has no run {name_some(unknown)}; its runs are {', '.join(runs)}")
        decodings = {name: words for name, words in decodings.items() if words is not None}
        require(
            bool(decodings) and all(isinstance(words, str) for words in decodings.values()),
            "each of decodings must be arguments, such as --beam_size 1",
        )
    return Plan(options, runs, decodings, references)
