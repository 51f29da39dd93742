"""Every YAML that ships."""

import subprocess
from itertools import accumulate

import pytest
import torch
from conftest import ROOT

from espnet_chunkwise.data.configs import read_config
from espnet_chunkwise.data.vocabulary import token_list
from espnet_chunkwise.errors import UserError
from espnet_chunkwise.recipe.options import parse_options
from espnet_chunkwise.tasks import choose_task

PAPER = sorted(ROOT.glob("conf/paper/*.yaml"))
SMALL = [p for p in sorted(ROOT.glob("egs2/*/*/conf/[ta]*.yaml")) if "lm" not in p.stem]


def parse(path, tokens):
    task = choose_task(arguments := ["--config", str(path), "--token_type", "word"])
    args = task.parse(arguments)
    args.token_list = token_list(map(str, range(tokens - 3)))
    return task, args


@pytest.mark.parametrize("path", SMALL, ids=lambda path: f"{path.parts[-4]}/{path.stem}")
def test_a_cpu_sized_yaml_builds(path):
    task, args = parse(path, 100)
    task.check(args)
    assert sum(weight.numel() for weight in task.outline(args).parameters()) < 1.3e6


@pytest.mark.parametrize(("head", "mebibytes"), [("aligner", 400), ("chat", 700)])
def test_a_step_on_eight_30_second_utterances_takes_the_memory_that_the_docs_give(head, mebibytes):
    task, args = parse(ROOT / f"egs2/own/asr1/conf/train_{head}.yaml", 300)
    model = task.build_model(args).train()
    batch = {"speech": torch.randn(8, 480000), "text": torch.randint(1, 300, (8, 150))}
    batch |= {f"{name}_lengths": torch.full((8,), x.size(1)) for name, x in batch.items()}
    with torch.profiler.profile(profile_memory=True) as profile:
        model(**batch, label_chunks=torch.arange(150).expand(8, -1) // 3)[0].backward()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    assert max(accumulate(event.nbytes() for event in events)) / 2**20 < mebibytes


@pytest.mark.slow
@pytest.mark.parametrize("path", PAPER, ids=lambda path: path.stem)
def test_a_paper_size_yaml_has_the_papers_size_and_takes_a_step(path):
    task, args = parse(path, 1000)
    model = task.build_model(args).train()
    assert 105e6 < sum(weight.numel() for weight in model.parameters()) < 126e6
    [optimiser] = task.build_optimizers(args, model)
    batch = {"speech": 0.1 * torch.randn(1, 8000), "text": torch.tensor([[5, 7]])}
    batch |= {f"{name}_lengths": torch.tensor([x.size(1)]) for name, x in batch.items()}
    loss = model(**batch, label_chunks=torch.tensor([[0, 0]]))[0]
    loss.backward()
    first = next(model.encoder.parameters())
    before = first.detach().clone()
    optimiser.step()
    assert loss.isfinite() and first.isfinite().all() and not first.equal(before)
    assert all(weight.grad is not None for weight in model.parameters())  # as DDP demands


def test_a_yaml_overlays_its_bases(tmp_path):
    files = {
        "a": "joiner: chat\njoiner_conf: {attention_heads: 2}\nencoder_conf: {x: 1, y: 1}",
        "b": "base: a.yaml\njoiner: rnnt\nencoder_conf: {y: 2}",
        "loop": "base: [a.yaml, loop.yaml]",
        "twice": "max_epoch: 1\nmax_epoch: 2",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    assert read_config(tmp_path / "b.yaml") == {"joiner": "rnnt", "encoder_conf": {"x": 1, "y": 2}}
    with pytest.raises(UserError, match="its own base"):
        read_config(tmp_path / "loop.yaml")
    with pytest.raises(UserError, match="line 2 gives max_epoch a second time"):
        read_config(tmp_path / "twice.yaml")


def test_a_stock_model_that_would_need_editdistance_after_an_epoch_says_so_first(monkeypatch):
    monkeypatch.setattr("espnet_chunkwise.baselines.stock_task.find_spec", lambda name: None)
    task, args = parse(ROOT / "egs2/an4/asr1/conf/train_stock_attention.yaml", 100)
    task.check(args)
    args.model_conf["report_wer"] = True
    with pytest.raises(UserError, match="pip install editdistance"):
        task.check(args)


@pytest.mark.parametrize(
    ("given", "model", "source"),
    [
        ("", "summed", "ctc"),
        ("--asr_tag chat", "chat", "ctc"),
        ("--asr_tag mine --align_source mfa", "aligner", "mfa"),
        ("--asr_tag=best", "best", "mfa"),
        ("--asr_tag best --asr_config conf/train_rnnt.yaml --align_source ctc", "rnnt", "ctc"),
    ],
)
def test_an4_picks_its_model_by_the_tag(given, model, source, tmp_path, monkeypatch):
    (python := tmp_path / "python").write_text('#!/bin/sh\nshift 2; echo "$@"\n')
    python.chmod(0o755)
    monkeypatch.chdir(ROOT / "egs2/an4/asr1")
    words = subprocess.check_output(["./run.sh", "--python", python, *given.split()], text=True)
    options = parse_options(words.split(), "")
    assert (options.asr_config, options.align_source) == (f"conf/train_{model}.yaml", source)
