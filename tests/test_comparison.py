"""The stock baselines through the recipe, and `chunkwise compare` on what comes out."""

import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
import yaml
from conftest import ROOT
from recipes import OPTIONS, TRAINING, make_recipe, run_stages
from tones import speak, tiny_config, write_corpus

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.tables import read_table, write_table
from espnet_chunkwise.evaluation.attention_plot import self_attention
from espnet_chunkwise.evaluation.latency import emission_latencies
from espnet_chunkwise.evaluation.scoring import find_sclite, score_files
from espnet_chunkwise.evaluation.significance import matched_pairs_p, resampled_deviations
from espnet_chunkwise.storage import StoredModel

SHORT = TRAINING | {"max_epoch": 1, "frontend_conf": {"n_mels": 16}}
BLOCK = {"block_type": "conformer", "hidden_size": 32, "linear_size": 32, "conv_mod_kernel_size": 5}
TRANSDUCER = {
    "asr_task": "asr_transducer",
    "encoder_conf": {"input_conf": {"conv_size": 4}, "body_conf": [BLOCK]},
    "decoder_conf": {"embed_size": 8, "hidden_size": 32},
    "joint_network_conf": {"joint_space_size": 32},
    "model_conf": {"auxiliary_ctc_weight": 1.0},
}
SIZES = {"attention_heads": 2, "linear_units": 32, "num_blocks": 1}
CTC = {
    "asr_task": "asr",
    "encoder": "conformer",
    "encoder_conf": SIZES | {"output_size": 16, "cnn_module_kernel": 7, "rel_pos_type": "latest"},
    "optim_conf": {"lr": 0.01},
    # Python 3.13 has no wheel of editdistance.
    "model_conf": dict.fromkeys(["report_cer", "report_wer"], sys.version_info < (3, 13)),
}
STOCK = {
    "streaming": TRANSDUCER
    | {
        "encoder_conf": TRANSDUCER["encoder_conf"] | {"main_conf": {"dynamic_chunk_training": True}}
    },
    "offline": TRANSDUCER,
    "ctc": CTC | {"model_conf": CTC["model_conf"] | {"ctc_weight": 1.0}},
    "attention": CTC | {"decoder": "transformer", "decoder_conf": SIZES},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baselines")
    make_recipe(folder)
    return folder


@pytest.fixture
def train(folder, monkeypatch, jobs_in_process):
    monkeypatch.chdir(folder)

    def run(tag, config, *options):
        (folder / f"{tag}.yaml").write_text(yaml.safe_dump(SHORT | config))
        if not (folder / f"exp/asr_{tag}/model.zip").exists():
            assert run_stages("--asr_tag", tag, "--asr_config", f"{tag}.yaml", *options) is None
        return folder / f"exp/asr_{tag}"

    return run


@pytest.mark.parametrize(
    "name", ["streaming", *(pytest.param(n, marks=pytest.mark.slow) for n in list(STOCK)[1:])]
)
def test_a_stock_model_goes_through_the_same_stages(train, name):
    experiment = train(name, STOCK[name])
    row = re.search(r"\|decode/dev.*", (experiment / "RESULTS.md").read_text())[0]
    assert float(row.split("|")[8]) < 50
    assert (experiment / "decode/test/emitted").exists() == (name == "streaming")
    assert "meta.yaml" in zipfile.ZipFile(experiment / "model.zip").namelist()


@pytest.mark.slow
def test_espnet_itself_decodes_the_stock_transducer_alike(train, folder):
    from espnet2.bin.asr_transducer_inference import main

    experiment = train("offline", STOCK["offline"])
    flags = ["--asr_train_config", experiment / "config.yaml", "--beam_size", 6]
    flags += ["--asr_model_file", experiment / "valid.loss.ave.pth", "--num_workers", 0]
    flags += ["--data_path_and_name_and_type", "dump/raw/test/wav.scp,speech,sound"]
    main([*map(str, flags), "--output_dir", "plain"])
    assert read_table(folder / "plain/1best_recog/text") == read_table(
        experiment / "decode/test/text"
    )


def test_compare_gives_every_column_and_names_other_training_data(train, folder, chunkwise):
    stock = train("streaming", STOCK["streaming"])
    source = ["--align_source", "ctm", "--from", "most.ctm"]
    lines = (folder / "truth.ctm").read_text().splitlines(keepends=True)
    (folder / "most.ctm").write_text("".join(x for x in lines if not x.startswith("train007")))
    ours = train("a|b", tiny_config(), *source)
    output, error = chunkwise("compare", stock, ours, "--set", "dev", "--word_times", "truth.ctm")
    assert error is None
    header, _, *rows = (
        re.split(r"(?<!\\)\|", x)[1:-1] for x in output[output.index("| system") :].splitlines()[:4]
    )
    row = {name.strip(): cell.strip() for name, cell in zip(header, rows[1], strict=True)}
    assert row["system"] == r"a\|b" and all(row.values()) and len(row) == 10 + bool(find_sclite())
    rate = score_files(folder / "data/dev/text", ours / "decode/dev/text", "word").rate
    assert row["WER"].startswith(f"{100 * rate:.1f} [")
    assert 120 <= int(row["latency, ms: median, 90 %"].split(",")[0]) <= 320  # delay, plus a chunk
    assert "not trained on the same utterances as streaming: 59 against 60" in output
    assert "comparison.png" in (folder / "exp/comparison.md").read_text()
    assert (folder / "exp/comparison.png").read_bytes().startswith(b"\x89PNG")

    (folder / "notes.md").write_text("mine")
    assert "not from a comparison" in chunkwise("compare", stock, "-o", "notes.md")[1]
    assert "no scored decoding" in chunkwise("compare", stock, folder / "data")[1]


def scored(folder, name, reference, hypothesis):
    for side, texts in (("ref", reference), ("hyp", hypothesis)):
        write_table(folder / name / side, {f"u{n:04}": text for n, text in enumerate(texts)})
    score_files(folder / name / "ref", folder / name / "hyp", "word", report_dir=folder / name)
    return folder / name


def test_the_interval_is_the_binomial_one_for_single_words(tmp_path):
    scores = scored(tmp_path, "a", ["YES"] * 400, ["NO"] * 80 + ["YES"] * 320)
    assert resampled_deviations(scores).std() == pytest.approx((0.2 * 0.8 / 400) ** 0.5, rel=0.06)


@pytest.mark.skipif(not find_sclite(), reason="needs SCTK")
def test_the_p_value_is_that_of_a_paired_z_test(tmp_path):
    right, wrong = "A B C D E", "A B X D E"
    first = scored(tmp_path, "a", [right] * 40, [wrong] * 20 + [right] * 20)
    second = scored(tmp_path, "b", [right] * 40, [right] * 15 + [wrong] * 12 + [right] * 13)
    differences = np.array([1] * 15 + [0] * 5 + [-1] * 7)
    z = differences.mean() / differences.std(ddof=1) * len(differences) ** 0.5
    expected = 2 * torch.special.ndtr(torch.tensor(-z)).item()
    assert matched_pairs_p(first, second) == pytest.approx(expected, abs=2e-3)
    assert matched_pairs_p(first, first) == 1
    perfect = scored(tmp_path, "c", [right] * 40, [right] * 40)
    assert matched_pairs_p(first, perfect) == 2 * 0.5**20


def test_latency_counts_correct_words_only(tmp_path):
    write_table(tmp_path / "text", {"u": "uh one too three", "silent": ""})
    write_table(tmp_path / "emitted", {"u": "0.6 1.2 1.8 2.4", "silent": ""})
    times = WordTimes.from_intervals([("ONE", 0, 1.0), ("TWO", 1, 1.5), ("THREE", 1.5, 2.5)])
    assert emission_latencies(tmp_path, {"u": times}) == pytest.approx([0.2, -0.1])


def test_attention_is_drawn_where_the_mask_allows_it(overfit, chunkwise, tmp_path):
    with torch.no_grad():
        _, maps = self_attention(StoredModel.open(overfit("chat")).load(), speak("DO RE MI")[0])
    chunk = torch.arange(maps.size(1)) // 5
    distance = chunk[:, None] - chunk
    assert ((maps > 0) == ((distance == 0) | (distance == 1))).all()
    torch.testing.assert_close(maps.sum(2), torch.ones(maps.shape[:2]))
    write_corpus(tmp_path / "set", ["DO RE MI"])
    for joiner in ("chat", "chunkwise_aligner"):
        command = ["plot", tmp_path / "set", "set000", "--model", overfit(joiner)]
        assert chunkwise(*command, "-o", tmp_path / "out.svg")[1] is None
        assert ("inside chunks" in (tmp_path / "out.svg").read_text()) == (joiner == "chat")


def test_a_translation_is_scored_by_sacrebleu(train, folder):
    import sacrebleu

    experiment = train("st", tiny_config("chat"), "--translation", "true", "--lang", "fr")
    texts = (
        read_table(p / "text").values() for p in (experiment / "decode/test", folder / "data/test")
    )
    found, references = map(list, texts)
    bleu = sacrebleu.corpus_bleu(found, [references]).score
    assert bleu > 0 and f"|decode/test|{bleu:.1f}|" in (experiment / "RESULTS.md").read_text()


def test_a_run_starts_at_stage_9_from_espnets_dump(tmp_path, monkeypatch, jobs_in_process):
    monkeypatch.chdir(tmp_path)
    make_recipe(tmp_path)
    assert run_stages("--stop_stage", 5) is None
    for name in (".stamp", "audio_digest"):  # which ESPnet does not write
        for path in list(tmp_path.rglob(name)):
            path.unlink()
    for name in ("train", "dev", "test"):
        (tmp_path / "dump/raw" / name / "feats_type").write_text("raw\n")
        shutil.rmtree(tmp_path / "data" / name)
    (tmp_path / "exp/asr_stats_raw_word").mkdir(parents=True)
    (tmp_path / "exp/asr_stats_raw_word/theirs").write_text("kept")
    source = ["--align_source", "ctm", "--from", "truth.ctm"]
    assert run_stages("--stage", 9, *source, "--asr_args", "--max_epoch 1") is None
    assert (tmp_path / "exp/asr_tiny/model.zip").exists()
    assert (tmp_path / "exp/asr_stats_raw_word/theirs").exists()


@pytest.mark.slow
def test_two_nodes_over_gloo_update_as_one_process(train, folder, monkeypatch):
    config = tiny_config("chat") | {"optim": "sgd", "num_iters_per_epoch": 3, "augment_conf": {}}
    alone = train("alone", config, "--stop_stage", 11)
    (folder / "bin").mkdir()
    (srun := folder / "bin/srun").write_text(
        '#!/bin/sh\necho "$@" >>srun.log\nshift 8\nexec "$@"\n'
    )
    srun.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=":")
    monkeypatch.setenv("cmd_backend", "slurm")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [ROOT / "egs2/TEMPLATE/asr1/asr.sh", "--python", sys.executable, *OPTIONS]
    command += ["--asr_config", "alone.yaml", "--asr_tag", "two", "--num_nodes", "2"]
    subprocess.run([*command, "--stage", "10", "--stop_stage", "11"], check=True)
    assert (folder / "srun.log").read_text().count("--gres gpu:0") == 2
    one, two = (torch.load(exp / "1epoch.pth") for exp in (alone, folder / "exp/asr_two"))
    torch.testing.assert_close(two, one)
