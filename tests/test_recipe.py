import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml
from conftest import ROOT
from recipes import OPTIONS, TRAINING, make_recipe, run_stages
from tones import speak, tiny_config

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.alignment.word_times import read_stored, write_ctm
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.stamps import digest_path, exclusive


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A recipe that has run from stage 1 to 14 through asr.sh, with word times from CTC."""
    folder = tmp_path_factory.mktemp("a recipe é")
    truth = make_recipe(folder)
    command = ["./asr.sh", "--python", sys.executable, *OPTIONS, "--use_lm", "true"]
    result = subprocess.run(
        [*command, "--align_init", "true"], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return folder, truth, result


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return run_stages


def test_all_stages_run_and_the_model_has_learned(finished):
    folder, _, result = finished
    assert re.findall(r"stage (\d+):", result.stderr) == [str(n) for n in range(1, 15)]
    assert "labels per chunk" in result.stderr and "epoch 3/3" in result.stderr
    experiment = folder / "exp/asr_tiny"
    wer, cer = re.findall(r"\|decode/test.*", (experiment / "RESULTS.md").read_text())
    assert wer.split("|")[2] == cer.split("|")[2] == "13"  # the long test utterance is kept
    assert float(wer.split("|")[8]) < 10
    assert list(read_table(folder / "dump/raw/train/removed")) == ["train060"]
    for name in ("tensorboard/valid", "valid.acc.ave_2best.pth", "decode/test/score_wer/hyp.trn"):
        assert (experiment / name).exists()
    for model in (experiment, experiment / "model.zip"):
        assert Speech2Text.from_pretrained(model)(speak("MI DO")[0])[0].text == "MI DO"


def test_ctc_word_times_are_near_the_truth(finished):
    folder, truth, _ = finished
    times = read_stored(folder / "exp/align_ctc_train/words.ctm")
    assert len(times) == 68
    errors = np.concatenate([times[key].spans[:, 1] - truth[key].spans[:, 1] for key in times])
    assert np.abs(errors).max() < 0.25


def test_stale_results_are_never_used(finished, run, tmp_path):
    shutil.copytree(finished[0], tmp_path, symlinks=True, dirs_exist_ok=True)
    checkpoint = (tmp_path / "exp/asr_tiny/checkpoint.pth").read_bytes()
    later = ["--align_init", "true", "--asr_args", "--model_conf delay_ms=0"]
    for stage in (10, 11):
        assert "trained with another model_conf" in run("--stage", stage, *later)
    assert (tmp_path / "exp/asr_tiny/checkpoint.pth").read_bytes() == checkpoint
    text = tmp_path / "data/test/text"
    text.write_text(text.read_text().replace("DO", "RE"))
    assert re.search("data/test has changed .* from stage 3", run("--stage", 13))


def test_finished_work_survives_a_rerun(finished, run, tmp_path, capsys):
    shutil.copytree(finished[0], tmp_path, symlinks=True, dirs_exist_ok=True)
    weights = (tmp_path / "exp/asr_tiny/valid.acc.ave.pth").read_bytes()
    (tmp_path / "data/train/notes").write_text("harmless")
    Path(read_table(tmp_path / "data/train/wav.scp")["train000"]).touch()
    for checkpoint in tmp_path.glob("exp/*/checkpoint.pth"):
        checkpoint.unlink()
    assert run("--align_init", "true", "--stop_stage", 11) is None
    assert "exp/asr_tiny is trained already" in capsys.readouterr().err
    assert "was not made by stage 10" in run("--stage", 10, "--asr_stats_dir", "exp")
    assert (tmp_path / "exp/asr_tiny/valid.acc.ave.pth").read_bytes() == weights


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stage", 4], "dump/raw/org/train is missing: run stage 3"),
        (["--stage", 11], "is missing: run stage 9"),
        (
            ["--align_init", "true", "--pretrained_model", "asr.yaml"],
            "would replace the pretrained",
        ),
        (["--stage", 12], "valid.acc.ave.pth is missing: run stage 11"),
        (["--asr_config", "none.yaml"], "none.yaml: no such file"),
        (["--asr_args", "--max_epochs 3"], "unrecognized arguments: --max_epochs"),
        (["--asr_args", "--encoder_conf chunks=3"], "encoder_conf: unknown key chunks"),
        (
            ["--asr_args", "--joiner_conf chunk_size=3"],
            "must be a multiple of joiner_conf.chunk_size",
        ),
        (["--inference_args", "--beam 3"], "unrecognized arguments: --beam"),
        (["--align_source", "ctm"], "needs --align_from"),
        (["--align_init", "true", "--align_args", "--encoder_conf num_blocks=3"], "encoders of"),
        (["--asr_args", "--scheduler_conf steps=3"], "scheduler_conf: "),
        (["--translation", "true"], "the Aligner needs labels in spoken order"),
        (["--pretrained_model", "none.zip"], "none.zip: no such pretrained model"),
        (["--asr_args", "--freeze_param encoders"], "no weight is called encoders"),
        (["--max_wav_duration", 121], "may be 120 at most"),
        (["--fs", "16"], "--fs: the sample rate must be"),
        (["--no_such_option", "1"], "2"),
        (["positional"], "2"),
    ],
)
def test_a_mistake_gets_one_message_and_makes_nothing(run, tmp_path, arguments, message):
    make_recipe(tmp_path)
    assert message in str(run(*arguments))
    assert not (tmp_path / "exp").exists() and not (tmp_path / "dump").exists()


def test_speed_perturbed_copies_take_their_originals_times(run, tmp_path):
    truth = make_recipe(tmp_path)
    source = ["--align_source", "ctm", "--from", "truth.ctm"]
    assert run("--stop_stage", 9, "--speed_perturb_factors", "0.8 1.25", *source) is None
    times = read_stored(tmp_path / "exp/align_ctm_train_sp/words.ctm")
    np.testing.assert_allclose(
        times["sp0.8-train007"].spans, truth["train007"].spans / 0.8, atol=1e-3
    )
    audio = read_table(tmp_path / "dump/raw/train_sp/wav.scp")["sp0.8-train007"]
    original = soundfile.info(tmp_path / "data/train/audio/train007.wav")
    assert soundfile.info(audio).duration == pytest.approx(original.duration / 0.8, abs=1e-3)


@pytest.mark.slow
def test_a_ctc_model_that_learned_nothing_may_not_align(run, tmp_path):
    make_recipe(tmp_path)
    error = run("--align_args", "--max_epoch 1 --num_iters_per_epoch 2")
    assert "has not learned enough to align" in error


def test_a_failed_alignment_does_not_spoil_the_earlier_one(run, tmp_path):
    truth = make_recipe(tmp_path)
    write_ctm(tmp_path / "most.ctm", list(truth.items())[1:], "ctm")
    write_ctm(tmp_path / "few.ctm", list(truth.items())[:9], "ctm")
    source = ["--stop_stage", 9, "--align_source", "ctm", "--from"]
    assert run(*source, "most.ctm") is None
    assert "more than 5 % failed" in run(*source, "few.ctm")
    assert run(*source, "most.ctm") is None
    assert list(read_table(tmp_path / "exp/align_ctm_train.unaligned")) == ["train000"]
    assert "more than 1 % failed" in run(*source, "most.ctm", "--max_unaligned", 1)


def test_a_second_run_in_an_experiment_is_refused_and_changes_nothing(finished, run, tmp_path):
    shutil.copytree(finished[0], tmp_path, symlinks=True, dirs_exist_ok=True)
    for weights in tmp_path.glob("exp/asr_tiny/*.pth"):
        weights.unlink()  # as in a first epoch
    stamp = (tmp_path / "exp/asr_tiny/targets/.stamp").read_text()
    with exclusive(tmp_path / "exp/asr_tiny"):
        assert "another run" in run("--stage", 10, "--asr_args", "--model_conf delay_ms=0")
    assert (tmp_path / "exp/asr_tiny/targets/.stamp").read_text() == stamp


@pytest.mark.slow
def test_the_quick_start(tmp_path):
    recipe = tmp_path / "egs2/synthetic/asr1"
    skip = shutil.ignore_patterns("data", "dump", "exp")
    shutil.copytree(ROOT / "egs2/synthetic/asr1", recipe, ignore=skip)
    shutil.copy(ROOT / "run.sh", tmp_path)
    (tmp_path / "local").mkdir()
    (tmp_path / "local/setup.sh").write_text(f"#!/bin/sh\nexec '{ROOT}/local/setup.sh' \"$@\"\n")
    (tmp_path / "local/setup.sh").chmod(0o755)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    output = subprocess.check_output(["./run.sh"], cwd=tmp_path, text=True)
    assert float(re.search(r"unseen synthetic sentences: ([\d.]+) %", output)[1]) < 10
    suggestion = re.search(r"\.venv/bin/chunkwise .*", output)[0]
    assert subprocess.check_output(suggestion.split(), cwd=tmp_path).strip()


def test_more_training_data_and_other_lm_text_are_noticed(run, tmp_path, jobs_in_process):
    make_recipe(tmp_path)
    (tmp_path / "asr.yaml").write_text(yaml.safe_dump(tiny_config("rnnt") | TRAINING))
    assert run("--stop_stage", 10, "--max_wav_duration", 1) is None
    assert run("--stop_stage", 10) is None
    assert len(read_table(tmp_path / "exp/asr_tiny/targets/train/text_shape")) == 60

    digests = []
    for text in ("dev", "test"):
        assert (
            run("--stop_stage", 6, "--use_lm", "true", "--lm_train_text", f"data/{text}/text")
            is None
        )
        digests.append(digest_path(tmp_path / "exp/lm_stats_raw_word"))
    assert digests[0] != digests[1]


def test_an_interrupted_extension_is_not_decoded_as_finished(finished, run, tmp_path, monkeypatch):
    shutil.copytree(finished[0], tmp_path, symlinks=True, dirs_exist_ok=True)
    stage_11 = ["--stage", 11, "--align_init", "true", "--asr_args"]
    assert "more than max_epoch" in run(*stage_11, "--max_epoch 2")
    monkeypatch.setenv("cuda_cmd", "false")
    assert run(*stage_11, "--max_epoch 9") is not None
    assert "has not finished" in run("--stage", 12)
