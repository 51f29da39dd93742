"""Stages 12 to 14: decoding, scoring and packing."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from espnet_chunkwise.baselines.packing import pack_stock
from espnet_chunkwise.data.tables import read_table, write_table
from espnet_chunkwise.errors import UserError, require, warn
from espnet_chunkwise.evaluation.results import METRICS, save_counts, write_results
from espnet_chunkwise.evaluation.scoring import find_sclite, score_files
from espnet_chunkwise.evaluation.translation import TRANSLATION_SCORES, score_translations
from espnet_chunkwise.recipe.jobs import Job, run_jobs, split_keys
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.recipe.resuming import check_finished
from espnet_chunkwise.stamps import Stamp, build_once, current, exclusive
from espnet_chunkwise.storage import CONFIG, StoredModel, averaged_weights, is_stock
from espnet_chunkwise.streaming.decoded import TABLES, Speed
from espnet_chunkwise.streaming.inference import parse as parse_inference

_LEAST_PER_JOB = 200


def _weights(options: Options) -> Path:
    weights = averaged_weights(options.experiment)
    if options.inference_asr_model:
        weights = options.experiment / options.inference_asr_model
    else:
        check_finished(options.experiment, 11)
    require(weights.exists(), f"{weights} is missing: run stage 11 first, with the same options")
    return weights


def _decode_arguments(options: Options) -> list[str]:
    arguments = ["--config", options.inference_config] if options.inference_config else []
    if options.use_lm:
        arguments += ["--lm_file", str(options.lm_experiment / options.inference_lm)]
    return [*arguments, *options.words_of("inference_args")]


def decoding_settings(options: Options) -> dict[str, object]:
    return vars(parse_inference(_decode_arguments(options)))


def check_settings(options: Options) -> None:
    decoding_settings(replace(options, use_lm=False))  # it may not exist yet


def decode(options: Options) -> None:
    weights = _weights(options)
    try:
        current(options.experiment, 11)
    except UserError as change:
        # A model carries all that it needs, so its results are still its own.
        warn(f"decoding the model as it was trained, although {str(change).partition(':')[0]}")
    if options.use_lm:
        check_finished(options.lm_experiment, 7)
        current(current(options.lm_experiment, 7) / options.inference_lm, 7)
    settings = decoding_settings(options)
    named = [settings[key] for key in ("config", "hotwords", "lm_file")]
    inputs = [weights, *(Path(name) for name in named if isinstance(name, str | Path))]
    for name in _decoded_sets(options):
        dump = current(options.whole_dump(name), 3)
        stamp = Stamp.of(12, settings, [dump, *inputs])
        build_once(options.decode_dir / name, stamp, partial(_decode_set, options, dump, weights))


def _decoded_sets(options: Options) -> list[str]:
    valid = [] if options.skip_train else [options.valid_set]
    return list(dict.fromkeys([*valid, *options.test_sets.split()]))


def _decode_set(options: Options, dump: Path, weights: Path, draft: Path) -> None:
    arguments = [
        *("--asr_train_config", options.experiment / "config.yaml"),
        *("--asr_model_file", weights),
        *("--data_path_and_name_and_type", f"{dump}/wav.scp,speech,sound"),
        *("--ngpu", int(options.gpu_inference)),
        *_decode_arguments(options),
    ]
    logs, jobs = draft / "logdir", []
    most = 1 if options.gpu_inference else options.inference_nj
    for number, keys in enumerate(
        split_keys([*read_table(dump / "wav.scp")], most, _LEAST_PER_JOB), 1
    ):
        write_table(logs / f"keys.{number}.scp", dict.fromkeys(keys, ""))
        own = ["--key_file", logs / f"keys.{number}.scp", "--output_dir", logs / f"output.{number}"]
        log = logs / f"asr_inference.{number}.log"
        jobs.append(Job("espnet_chunkwise.bin.asr_inference", [*arguments, *own], log))
    run_jobs(
        jobs, "cuda_cmd" if options.gpu_inference else "decode_cmd", gpus=int(options.gpu_inference)
    )
    for name in TABLES:
        if parts := list(map(read_table, logs.glob(f"output.*/1best_recog/{name}"))):
            write_table(draft / name, {key: value for part in parts for key, value in part.items()})
    speeds = list(map(Speed.read, logs.glob("output.*")))
    speeds[0]._replace(
        audio_seconds=sum(speed.audio_seconds for speed in speeds),
        seconds=sum(speed.seconds for speed in speeds),
    ).write(draft)


def score(options: Options) -> None:
    for name in _decoded_sets(options):
        decoded, dump = current(options.decode_dir / name, 12), current(options.whole_dump(name), 3)
        stamp = Stamp.of(13, {"sclite": bool(find_sclite())}, [decoded / "text", dump])
        for metric, unit in METRICS.items():
            build_once(decoded / f"score_{metric}", stamp, partial(_score_set, dump, decoded, unit))
        if options.translation:
            stamp = Stamp.of(13, {"lang": options.lang}, [decoded / "text", dump])
            build = partial(score_translations, dump / "text", decoded / "text", options.lang)
            build_once(decoded / TRANSLATION_SCORES, stamp, build)
    with exclusive(options.experiment / "RESULTS.md"):
        print(write_results(options.experiment))


def _score_set(dump: Path, decoded: Path, unit: str, draft: Path) -> None:
    speakers = read_table(dump / "utt2spk")
    counts = score_files(dump / "text", decoded / "text", unit, speakers=speakers, report_dir=draft)
    save_counts(counts, draft)


def pack(options: Options) -> None:
    weights, path = _weights(options), options.experiment / "model.zip"
    stored = StoredModel.from_files(options.experiment / CONFIG, weights)
    with exclusive(path):
        if is_stock(stored.config):
            pack_stock(stored, options.experiment / CONFIG, path)
        else:
            stored.write_pack(path)
    print(f"packed {path}", file=sys.stderr)
