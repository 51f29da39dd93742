"""Corpus preparation, and the outside aligners on real speech."""

import tarfile

import numpy as np
import pytest

from espnet_chunkwise.alignment.word_times import read_stored
from espnet_chunkwise.corpora import an4
from espnet_chunkwise.corpora.download import download
from espnet_chunkwise.data.folder import Utterance, read_folder, write_folder
from espnet_chunkwise.errors import UserError


def test_an4_holds_out_whole_speakers(shared_data, tmp_path):
    an4.prepare(shared_data / "an4", tmp_path)
    train, dev, test = (read_folder(tmp_path / name) for name in ("train", "dev", "test"))
    assert (len(train) + len(dev), len(test)) == (948, 130)
    assert sum(len(utterance.text.split()) for utterance in test) == 773
    assert not {u.speaker for u in train} & {u.speaker for u in dev}
    assert not any("<" in utterance.text for utterance in train)


def test_a_download_appears_whole_or_not_at_all(tmp_path):
    (tmp_path / "audio").write_bytes(np.random.default_rng(0).bytes(50000))
    with tarfile.open(archive := tmp_path / "corpus.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "audio", "an4/audio")
    (tmp_path / "cut.tar.gz").write_bytes(archive.read_bytes()[:20000])
    with pytest.raises(UserError, match="--corpus"):
        download((tmp_path / "cut.tar.gz").as_uri(), tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert (download(archive.as_uri(), tmp_path / "out") / "an4/audio").stat().st_size == 50000


def median_distance(found, reference):
    return np.median(
        np.concatenate([np.abs(t.spans - reference[k].spans)[:, 1] for k, t in found.items()])
    )


@pytest.mark.slow
def test_mfa_trains_and_then_aligns_with_that_model(shared_data, tmp_path, chunkwise):
    corpus = shared_data / "an4"
    spoken = an4.read_part(corpus, "train")[:150]
    # Pipes, segments, ids that are no file names, and a word that the dictionary lacks.
    utterances = [
        Utterance(
            id=f"a/{u.id}",
            source=f"cat '{u.source}' |",
            text=u.text,
            speaker=u.speaker,
            recording=u.id,
        )
        for u in spoken
    ]
    write_folder(tmp_path / "data", utterances)
    entries = (corpus / "etc/an4.dic").read_text().splitlines()
    (tmp_path / "dict").write_text(
        "\n".join(line for line in entries if not line.startswith("ERASE"))
    )
    reference = {f"a/{key}": t for key, t in read_stored(corpus / "train_words.ctm").items()}
    command = ["align", tmp_path / "data", "--source", "mfa", "-o", tmp_path / "out.ctm"]

    saved = tmp_path / "model.zip"
    assert chunkwise(*command, "--dictionary", tmp_path / "dict", "--save_model", saved)[1] is None
    assert "lacks 1 words" in chunkwise.stderr
    trained = read_stored(tmp_path / "out.ctm")
    assert len(trained) == 150 and median_distance(trained, reference) <= 0.04

    assert (
        chunkwise(*command, "--dictionary", saved.with_suffix(".dict"), "--from", saved)[1] is None
    )
    pretrained = read_stored(tmp_path / "out.ctm")
    assert len(pretrained) == 150 and median_distance(pretrained, trained) <= 0.02


@pytest.mark.slow
def test_wav2vec2_agrees_with_mfa(shared_data, tmp_path, chunkwise):
    utterances = [u for u in an4.read_part(shared_data / "an4", "train") if "cen8" in u.id][:10]
    write_folder(tmp_path / "data", utterances)
    source = ["--source", "ctc", "--from", "facebook/wav2vec2-base-960h"]
    assert chunkwise("align", tmp_path / "data", *source, "-o", tmp_path / "out.ctm")[1] is None
    found = read_stored(tmp_path / "out.ctm")
    assert len(found) == 10
    assert median_distance(found, read_stored(shared_data / "an4/train_words.ctm")) <= 0.08
