"""`./run.sh --study`, on the tone language."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import ROOT
from recipes import make_recipe, run_stages
from test_comparison import scored
from test_configurations import parse

from espnet_chunkwise.data.tables import read_yaml
from espnet_chunkwise.evaluation.results import load_counts, save_counts
from espnet_chunkwise.evaluation.scoring import score_files
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.study.measuring import Scores
from espnet_chunkwise.study.plan import read_plan

STUDY = {
    "base": "asr.yaml",
    "max_epoch": 1,
    "decodings": {"beam": "--beam_size 4", "greedy": "--beam_size 1"},
    "runs": {
        "early": {"seeds": 2, "model_conf": {"delay_ms": 0}},
        "late": {"like": "early", "model_conf": {"delay_ms": 400}},
    },
}
OPTIONS = ["--asr_tag", "", "--study", "study.yaml", "--study_times", "truth.ctm"]
OPTIONS += ["--align_source", "ctm", "--from", "truth.ctm", "--test_sets", "dev"]


@pytest.fixture
def study(tmp_path, monkeypatch, jobs_in_process):
    make_recipe(tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(*options, **changes):
        Path("study.yaml").write_text(yaml.safe_dump(STUDY | changes, sort_keys=False))
        return run_stages(*OPTIONS, *options)

    return run


def row(name):
    header, *rows = re.findall(r"^\|(.*)\|$", Path("exp/study/RESULTS.md").read_text(), re.M)
    [found] = (row for row in rows if row.split()[0] == name)
    return {k.strip(): v.strip() for k, v in zip(header.split("|"), found.split("|"), strict=True)}


@pytest.mark.slow
def test_a_study_reports_what_is_finished_and_finds_the_delay(study):
    assert study("--study_runs", "early") is None
    assert "Not all seeds are scored yet of late" in Path("exp/study/RESULTS.md").read_text()
    assert [read_yaml(Path(f"exp/study/early.{n}/config.yaml"))["seed"] for n in (0, 1)] == [0, 1]
    trained = Path("exp/study/early.0/checkpoint.pth").stat().st_mtime_ns
    assert study() is None
    assert Path("exp/study/early.0/checkpoint.pth").stat().st_mtime_ns == trained
    rates = [load_counts(Path(f"exp/study/early.{n}/greedy/dev/score_wer")).rate for n in (0, 1)]
    assert row("early")["greedy"].endswith(f"/ {100 * np.mean(rates):.1f}")
    early, late = (int(row(n)["latency, ms: median, 90 %"].split(",")[0]) for n in STUDY["runs"])
    assert 250 < late - early < 550
    assert row("late")["minus early"] and Path("exp/study/dev.png").exists()

    assert study("--study_runs", "late", max_epoch=2) is None
    assert "Not all seeds are scored yet of early" in Path("exp/study/RESULTS.md").read_text()
    runs = STUDY["runs"] | {"late": STUDY["runs"]["late"] | {"max_epoch": 2}}
    assert study("--study_runs", "late", runs=runs, decodings={"beam": "--beam_size 2"}) is None
    assert "Not all seeds are scored yet of early" in Path("exp/study/RESULTS.md").read_text()
    assert "early.0 was trained with another batch_size" in study("--stage", 12, batch_size=4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"runs": {"a": {"like": "b"}}}, "study.yaml: a: like: no run b"),
        ({"runs": {"../a": {}}}, "may have only letters"),
        ({"runs": {"a": {"seeds": -1}}}, "seeds must be"),
        ({"runs": {"a": {}, "b": {"joiner_conf": {"bend": 1}}}}, "b.0.yaml: joiner_conf: unknown"),
        ({"references": ["rnnt"]}, "has no run rnnt"),
        ({"decodings": {"a": "--beam 1"}}, "unrecognized arguments"),
    ],
)
def test_a_mistake_in_any_run_is_refused_before_the_first_stage(study, changes, message):
    assert message in study(**changes)
    assert not Path("dump").exists()


def test_one_seed_for_all_runs_is_refused(study):
    assert "a study sets the seeds" in study("--asr_args", "--seed 1")


def test_the_interval_widens_where_seeds_disagree(tmp_path):
    def scores(name, *error_counts):
        texts = (["B"] * count + ["A"] * (200 - count) for count in error_counts)
        folders = [tmp_path / f"{name}{seed}" for seed in range(len(error_counts))]
        for folder, text in zip(folders, texts, strict=True):
            scores = scored(folder, "score_wer", ["A"] * 200, text)
            save_counts(score_files(scores / "ref", scores / "hyp", "word"), scores)
        return Scores(folders, "wer")

    steady = scores("a", 40, 40, 40)
    assert steady.minus(scores("b", 40)) == pytest.approx((0, 0, 0), abs=1e-9)
    difference, low, high = scores("c", 10, 40, 70).minus(steady)
    assert difference == pytest.approx(0) and low < -9 and high > 9


@pytest.mark.parametrize("path", sorted(ROOT.glob("egs2/*/*/conf/study*.yaml")), ids=str)
def test_every_run_of_a_shipped_study_builds(path, tmp_path):
    for run in read_plan(Options(study=str(path))).runs.values():
        (tmp_path / "run.yaml").write_text(yaml.safe_dump(run.config))
        task, args = parse(tmp_path / "run.yaml", 100)
        task.check(args)
