"""A recipe folder for the tone language."""

import yaml
from conftest import ROOT
from tones import sentences, tiny_config, write_corpus

from espnet_chunkwise.alignment.word_times import write_ctm
from espnet_chunkwise.bin.recipe import main

TRAINING = {
    "batch_type": "sorted",
    "batch_size": 8,
    "num_iters_per_epoch": 150,
    "max_epoch": 3,
    "optim": "adam",
    "optim_conf": {"lr": 0.004},
    "scheduler": "steplr",
    "scheduler_conf": {"step_size": 2, "gamma": 0.3},
    "keep_nbest_models": 2,
    "num_workers": 0,
    "use_matplotlib": False,
    "augment_conf": {"shift_ms": 200},
}
OPTIONS = ["--token_type", "word", "--asr_config", "asr.yaml", "--align_config", "ctc.yaml"]
OPTIONS += ["--lm_config", str(ROOT / "conf/train_lm.yaml"), "--lm_args", "--max_epoch 1"]
OPTIONS += ["--asr_tag", "tiny", "--inference_tag", "decode", "--max_wav_duration", "3"]


def make_recipe(folder):
    for name in ("asr.sh", "path.sh", "cmd.sh"):
        (folder / name).symlink_to(ROOT / "egs2/TEMPLATE/asr1" / name)
    (folder / "asr.yaml").write_text(yaml.safe_dump(tiny_config() | TRAINING))
    (folder / "ctc.yaml").write_text(yaml.safe_dump(tiny_config(None) | TRAINING))
    too_long = "DO RE MI FA " * 4
    truth = write_corpus(folder / "data/train", [*sentences(60, longest=6), too_long])
    truth |= write_corpus(folder / "data/dev", sentences(8, seed=1))
    write_corpus(folder / "data/test", [*sentences(12, seed=2), too_long])
    write_ctm(folder / "truth.ctm", truth.items(), "ctm")
    return truth


def run_stages(*arguments):
    """Runs stages in this process and in the current folder. Gives the error message, or None."""
    try:
        main([*OPTIONS, *map(str, arguments)])
    except SystemExit as stop:
        return stop.code
