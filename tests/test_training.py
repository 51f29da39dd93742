import shutil
from itertools import count

import filelock
import numpy as np
import pytest
import torch
import yaml
from tones import PITCHES, RATE, TOKENS, sentences, speak, tiny_config, write_corpus

from espnet_chunkwise.alignment.word_times import write_ctm
from espnet_chunkwise.bin import asr_inference, asr_train
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.model import ChunkwiseModel
from espnet_chunkwise.storage import StoredModel
from espnet_chunkwise.training.augmentation import Augmentation, Example, WordPool

SETTINGS = {
    "token_list": TOKENS,
    "token_type": "word",
    "batch_type": "sorted",
    "batch_size": 4,
    "max_epoch": 2,
    "optim": "adam",
    "optim_conf": {"lr": "1e-3"},  # as YAML reads it
    "keep_nbest_models": 2,
    "num_workers": 0,
    "use_matplotlib": False,
    "use_tensorboard": False,
    "specaug": "specaug",
    "specaug_conf": {"freq_mask_width_range": 3, "time_mask_width_range": 3},
    "augment_conf": {
        "splice_probability": 0.5,
        "speed": 0.1,
        "shift_ms": 90,
        "frequency_warp": 0.1,
    },
}


def call(main, *arguments):
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    truth = write_corpus(folder / "set", [*sentences(7), ""])
    write_ctm(folder / "words.ctm", truth.items(), "mfa")
    (folder / "base.yaml").write_text(yaml.safe_dump(tiny_config() | SETTINGS))
    data = []
    for side in ("train", "valid"):
        for stream in ("wav.scp,speech,sound", "text,text,text"):
            data += [f"--{side}_data_path_and_name_and_type", f"{folder}/set/{stream}"]
    stats = ["--collect_stats", "true", "--output_dir", folder / "stats"]
    assert call(asr_train.main, "--config", folder / "base.yaml", *data, *stats) is None
    for side in ("train", "valid"):
        data += [f"--{side}_shape_file", folder / "stats" / side / "speech_shape"]
    data += ["--normalize_conf", f"stats_file={folder}/stats/train/feats_stats.npz"]
    return folder, data, truth


@pytest.fixture
def train(corpus, tmp_path):
    def run(name, *arguments, joiner="chunkwise_aligner", **settings):
        folder, data, _ = corpus
        config = tiny_config(joiner) | SETTINGS | {"word_times": f"{folder}/words.ctm"} | settings
        (tmp_path / "train.yaml").write_text(yaml.safe_dump(config))
        output = ["--output_dir", tmp_path / name, "--resume", "true"]
        return call(asr_train.main, "--config", tmp_path / "train.yaml", *data, *output, *arguments)

    return run


def weights(folder):
    return torch.load(folder / "valid.acc.ave.pth")


@pytest.mark.parametrize("fatal_save", [1, 2, 3, 4, 5])
def test_a_run_that_dies_while_saving_resumes_to_the_same_model(
    train, tmp_path, monkeypatch, fatal_save
):
    assert train("undisturbed") is None
    save, saves = torch.save, []

    def dying_save(state, file):
        saves.append(file)
        if len(saves) == fatal_save:
            file.write(b"half a checkpoint")
            raise KeyboardInterrupt
        save(state, file)

    monkeypatch.setattr(torch, "save", dying_save)
    assert train("disturbed") == 130
    assert train("disturbed") is None
    expected = weights(tmp_path / "undisturbed")
    torch.testing.assert_close(weights(tmp_path / "disturbed"), expected, atol=0, rtol=0)


def test_batches_left_over_from_accumulation_do_not_change_a_resumed_run(train, tmp_path):
    uneven = {"accum_grad": 2, "num_iters_per_epoch": 3}
    train("undisturbed", **uneven)
    train("resumed", **uneven, max_epoch=1)
    train("resumed", **uneven)
    expected = weights(tmp_path / "undisturbed")
    torch.testing.assert_close(weights(tmp_path / "resumed"), expected, atol=0, rtol=0)


def test_a_truncated_checkpoint_gets_advice(train, tmp_path):
    train("exp", max_epoch=1)
    checkpoint = tmp_path / "exp/checkpoint.pth"
    checkpoint.write_bytes(checkpoint.read_bytes()[:5000])
    assert "checkpoint.pth is damaged" in train("exp")


def test_a_wrong_command_leaves_a_trained_folder_usable(train, tmp_path):
    train("exp", max_epoch=1)
    config = (tmp_path / "exp/config.yaml").read_text()
    assert "trained with another model_conf" in train("exp", "--model_conf", "delay_ms=0")
    assert (tmp_path / "exp/config.yaml").read_text() == config


def test_two_runs_cannot_share_a_folder(train, tmp_path):
    (tmp_path / "exp").mkdir()
    with filelock.FileLock(tmp_path / "exp/.training.lock"):
        assert "another run" in train("exp")


@pytest.mark.parametrize("joiner", ["chunkwise_aligner", "chat", "rnnt"])
def test_training_and_decoding_with_the_stock_flags(train, corpus, tmp_path, joiner):
    assert train("exp", "--use_amp", "true", "--num_workers", 1, joiner=joiner, max_epoch=1) is None
    (tmp_path / "keys").write_text("set001\nset003\n")
    flags = {
        "--asr_train_config": tmp_path / "exp/config.yaml",
        "--asr_model_file": tmp_path / "exp/valid.acc.ave.pth",
        "--data_path_and_name_and_type": f"{corpus[0]}/set/wav.scp,speech,sound",
        "--key_file": tmp_path / "keys",
        "--output_dir": tmp_path / "out",
        "--batch_size": 1,
        "--ngpu": 0,
        "--nbest": 2,
        "--eoc_threshold": "null",
    }
    assert call(asr_inference.main, *(word for pair in flags.items() for word in pair)) is None
    for name in ("text", "token", "token_int", "score"):
        assert list(read_table(tmp_path / "out/2best_recog" / name)) == ["set001", "set003"]


@pytest.mark.parametrize(("source", "delay"), [("mfa", 320), ("ctc", 320), ("ctc_streaming", 0)])
def test_the_default_delay_follows_the_source(train, corpus, tmp_path, source, delay):
    write_ctm(tmp_path / "words.ctm", corpus[2].items(), source)
    train("exp", word_times=f"{tmp_path}/words.ctm", model_conf={}, dry_run=True)
    assert (
        yaml.safe_load((tmp_path / "exp/config.yaml").read_text())["model_conf"]["delay_ms"]
        == delay
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_epochs": 3}, "train.yaml: unknown key max_epochs"),
        ({"joiner": "chats"}, "joiner"),
        ({"augment_conf": {"speed": "fast"}}, "augment_conf: speed must be float"),
        ({"specaug_conf": {"apply_time_warp": True}}, "apply_time_warp moves frames"),
        ({"model_conf": {"ctc_weight": 0.3}}, "use interctc_weight"),
        ({"frontend_conf": {"fs": "8k", "n_mels": 16}}, "the audio has 16000 Hz"),
        ({"word_times": None}, "give --word_times"),
        ({"max_epoch": 2.5}, "max_epoch must be int"),
        ({"batch_type": "any"}, "batch_type"),
        ({"max_cache_size": 1e9}, "freeze"),
        ({"token_list": TOKENS[1:]}, "must start with <blank>"),
        ({"token_type": "char"}, "token_list does not fit"),
        ({"accum_grad": 3}, "fewer batches than accum_grad"),
        ({"asr_task": "st"}, "asr_task is st"),
        ({"optim_conf": {"learning_rate": 1}}, "optim_conf"),
        ({"optim_conf": {"lr": float("inf")}}, "finite gradients"),
    ],
)
def test_wrong_settings_are_named(train, settings, message):
    assert message in train("exp", **settings)


def test_an_utterance_without_word_times_is_named(train, corpus, tmp_path):
    write_ctm(tmp_path / "few.ctm", list(corpus[2].items())[1:], "mfa")
    error = train("exp", word_times=f"{tmp_path}/few.ctm", num_workers=1)
    assert error == "error: utterance set000: has no word times"


@pytest.mark.parametrize("seed", range(5))
def test_augmentation_moves_times_with_the_audio(corpus, seed):
    folder, _, truth = corpus
    pool = WordPool(read_table(folder / "set/wav.scp"), read_table(folder / "set/text"), truth)
    augment = Augmentation(RATE, splice_probability=1, speed=0.2, shift_ms=600, gain_db=3)
    np.random.seed(seed)
    samples, times = speak("DO DO DO DO DO DO")
    samples, text, times = augment(Example(samples, "DO DO DO DO DO DO", times), pool)
    assert text.split() == times.words and set(times.words) != {"DO"}
    outside = np.ones(len(samples), bool)
    for word, start, end in times.intervals():
        span = slice(round(start * RATE), round(end * RATE))
        outside[span] = False
        spectrum = np.abs(np.fft.rfft(samples[span], RATE))
        assert spectrum.argmax() == pytest.approx(PITCHES[word], rel=0.21)
    assert np.abs(samples[outside]).max() < 0.05


def poison(monkeypatch, is_bad):
    forward, steps = ChunkwiseModel.forward, count(1)

    def poisoned(self, **batch):
        loss, *others = forward(self, **batch)
        return loss * (torch.nan if self.training and is_bad(next(steps)) else 1), *others

    monkeypatch.setattr(ChunkwiseModel, "forward", poisoned)


def test_a_step_that_is_not_finite_is_skipped_and_counted(train, tmp_path, monkeypatch, capsys):
    poison(monkeypatch, lambda step: step in (2, 3))
    assert train("exp", max_epoch=1, num_iters_per_epoch=6) is None
    assert "skipped 2 of 6 steps" in capsys.readouterr().err
    assert all(weight.isfinite().all() for weight in weights(tmp_path / "exp").values())


def test_a_run_that_stays_not_finite_stops(train, monkeypatch):
    poison(monkeypatch, lambda step: step > 2)
    assert "50 steps in a row" in train("exp", num_iters_per_epoch=10000)


def test_a_checkpoint_with_a_missing_weight_is_refused(train, tmp_path):
    train("exp", max_epoch=1)
    state = torch.load(path := tmp_path / "exp/checkpoint.pth")
    del state["model"]["interctc.bias"]
    torch.save(state, path)
    assert "interctc.bias" in train("exp")


def test_a_full_disk_is_named_and_the_run_resumes(train, tmp_path):
    assert train("undisturbed") is None
    assert train("exp", max_epoch=1) is None
    (tmp_path / "exp/.checkpoint.pth.partial").symlink_to("/dev/full")
    assert train("exp").endswith("checkpoint.pth: No space left on device")
    assert train("exp") is None
    expected = weights(tmp_path / "undisturbed")
    torch.testing.assert_close(weights(tmp_path / "exp"), expected, atol=0, rtol=0)


def test_accumulated_gradients_equal_those_of_the_whole_batch(train, tmp_path):
    plain = {"optim": "sgd", "max_epoch": 1, "specaug": None, "augment_conf": {}, "grad_clip": 1e9}
    assert train("whole", **plain, batch_size=8) is None
    assert train("halves", **plain, accum_grad=2) is None
    torch.testing.assert_close(weights(tmp_path / "halves"), weights(tmp_path / "whole"))


def test_fine_tuning_takes_what_fits_and_reports_it(train, overfit, tmp_path):
    source = StoredModel.open(overfit("chunkwise_aligner")).load().state_dict()
    tokens = ["<blank>", "<unk>", "SO", "FA", "MI", "RE", "DO"]  # as many, but others
    start = {
        "init_param": [str(overfit("chunkwise_aligner"))],
        "token_list": tokens,
        "max_epoch": 1,
    }
    frozen = ["encoder", "interctc", "decoder"]
    assert train("exp", **start, joiner="rnnt", freeze_param=frozen) is None
    tuned = weights(tmp_path / "exp")
    for name in ("encoder.blocks.1.norm.weight", "normalize.mean", "decoder.lstm.weight_hh_l0"):
        assert tuned[name].equal(source[name])
    for name in ("interctc.weight", "decoder.embedding.weight"):
        assert tuned[name][[0, 6, 5, 4, 3]].equal(source[name][[0, 2, 3, 4, 5]])
    report = read_table(tmp_path / "exp/pretrained.txt")
    assert report["interctc.weight"] == "partly loaded: the 6 of 7 tokens that both have"
    assert report["joiner.from_encoder.weight"].startswith("new")
    assert report["joiner.eoc_output.weight"].startswith("unused")

    checkpoint = {"init_param": [f"{tmp_path}/exp/checkpoint.pth"], "max_epoch": 1}
    assert train("again", **checkpoint, joiner="rnnt", token_list=tokens) is None
    assert set(read_table(tmp_path / "again/pretrained.txt").values()) >= {"loaded"}
    wider = tiny_config(linear_units=48)["encoder_conf"]
    assert "its sizes differ: encoder.blocks.0" in train("wide", **checkpoint, encoder_conf=wider)
    assert train("wide", **checkpoint, encoder_conf=wider, ignore_init_mismatch=True) is None


@pytest.mark.slow
def test_a_compiled_encoder_trains_to_the_same_weights(train, tmp_path):
    if not shutil.which("g++"):
        pytest.skip("torch.compile needs a C++ compiler on the CPU")
    plain = {"optim": "sgd", "max_epoch": 1, "batch_size": 8}
    assert train("eager", **plain) is None and train("compiled", **plain, use_compile=True) is None
    torch.testing.assert_close(weights(tmp_path / "compiled"), weights(tmp_path / "eager"))
