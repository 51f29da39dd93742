"""Hugging Face encoders as front ends. They are tiny and random here."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers as hf
import yaml
from recipes import TRAINING, make_recipe, run_stages
from tones import RATE, make_batch, model_of, speak, tiny_config

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.errors import UserError
from espnet_chunkwise.evaluation.results import load_counts
from espnet_chunkwise.pretrained.frontend import PretrainedFrontend
from espnet_chunkwise.pretrained.network import Network
from espnet_chunkwise.streaming.runtime import TorchRuntime

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 32}
WAVEFORM = SIZES | {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 4}
WHISPER = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 1, "max_source_positions": 100}
WHISPER |= {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")}
WHISPER |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
FAMILIES = {
    "wav2vec2": (WAVEFORM, hf.Wav2Vec2FeatureExtractor()),
    "data2vec-audio": (WAVEFORM, hf.Wav2Vec2FeatureExtractor()),
    "wavlm": (WAVEFORM, hf.Wav2Vec2FeatureExtractor()),
    "wav2vec2-bert": (SIZES, hf.SeamlessM4TFeatureExtractor()),
    "whisper": (WHISPER, hf.WhisperFeatureExtractor(chunk_length=2)),
}


def save(folder, family="wav2vec2", seed=0):
    settings, extractor = FAMILIES[family]
    torch.manual_seed(seed)
    model = hf.AutoModel.from_config(hf.AutoConfig.for_model(family, **settings)).eval()
    for part in (model, extractor):
        part.save_pretrained(folder)
    Network.fetch.cache_clear()
    return model, extractor


def config_on(folder, joiner="chat"):
    frontend = {"frontend": "huggingface", "frontend_conf": {"model": str(folder)}}
    return tiny_config(joiner, subsampling=2) | frontend


@pytest.mark.parametrize("family", FAMILIES)
def test_the_features_are_the_networks_own_also_after_storing_it(tmp_path, family):
    model, extractor = save(tmp_path, family)
    samples = speak("DO RE MI")[0]
    inputs = extractor(samples, sampling_rate=RATE, return_tensors="pt")
    encoder = model.encoder if family == "whisper" else model
    expected = encoder(**inputs, output_hidden_states=True).hidden_states[1][0, :50]
    frontend = PretrainedFrontend(model=str(tmp_path), layer=1)
    found = frontend(torch.from_numpy(samples))
    assert (frontend.size, frontend.hop_samples, found.shape) == (32, 320, expected.shape)
    assert (found - expected).norm() < 0.05 * expected.norm()  # bfloat16, where the CPU has it
    frontend.attach(Network.from_bytes(frontend.network.to_bytes()))
    assert frontend(torch.from_numpy(samples)).equal(found)
    with torch.autocast("cpu"):  # as in training
        assert len(frontend(torch.zeros(10))) == 1


def test_long_audio_in_windows_gives_the_frames_of_one_pass(tmp_path, monkeypatch):
    local = WAVEFORM | {"feat_extract_norm": "layer"}  # with layer 0, a frame sees 100 ms
    extractor = hf.Wav2Vec2FeatureExtractor(do_normalize=False)
    monkeypatch.setitem(FAMILIES, "wav2vec2", (local, extractor))
    save(tmp_path)
    frontend, samples = PretrainedFrontend(model=str(tmp_path), layer=0), torch.randn(5 * RATE + 7)
    whole = frontend(samples)
    monkeypatch.setattr("espnet_chunkwise.pretrained.network._MOST_SECONDS", 1)
    torch.testing.assert_close(frontend(samples), whole, atol=0.1, rtol=0)


def test_a_wide_stacking_layer_survives_prepacking():
    model = model_of(tiny_config(subsampling=2, output_size=128))
    speech = torch.randn(1, RATE)
    expected = model.encode(speech, [RATE])[0].top
    torch.testing.assert_close(TorchRuntime(model).encode(speech, [RATE])[0].encoded, expected)


def test_an_utterances_result_does_not_depend_on_its_batch(tmp_path):
    save(tmp_path)
    model = model_of(config_on(tmp_path))
    both, alone = (make_batch(model, texts) for texts in (["DO", "MI RE FA DO"], ["DO"]))
    batched = model.encode(both["speech"], both["speech_lengths"].tolist())[0].top
    single = model.encode(alone["speech"], alone["speech_lengths"].tolist())[0].top
    torch.testing.assert_close(batched[:1, : single.size(1)], single)


def test_stored_features_belong_to_their_audio_and_weights(tmp_path):
    def features(samples, training=False):
        frontend = PretrainedFrontend(model=str(tmp_path / "network")).train(training)
        frontend.feature_dir, frontend.audio_is_augmented = tmp_path / "features", True
        return frontend(samples)

    save(tmp_path / "network")
    samples = torch.from_numpy(speak("DO RE")[0])
    first = features(samples)
    assert not features(samples.flip(0), training=True).equal(first)
    [stored] = (tmp_path / "features").rglob("*.npy")
    assert np.array_equal(np.load(stored), first)
    stored.write_bytes(stored.read_bytes()[:200])
    with pytest.raises(UserError, match="is damaged"):
        features(samples)
    save(tmp_path / "network", seed=1)
    assert not features(samples).equal(first)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layer": 3}, "layer must be at most 2"),
        ({"fs": 8000}, "reads audio at 16000 Hz"),
        ({"model": str(Path(__file__).parent)}, "is not a Hugging Face speech encoder"),
    ],
)
def test_impossible_settings_are_refused(tmp_path, settings, message):
    save(tmp_path)
    with pytest.raises(UserError, match=message):
        PretrainedFrontend(**{"model": str(tmp_path)} | settings)


@pytest.mark.slow
def test_a_recipe_computes_features_once_and_its_pack_stands_alone(
    tmp_path, monkeypatch, jobs_in_process, chunkwise
):
    make_recipe(tmp_path)
    save(tmp_path / "network", "whisper")
    config = config_on(tmp_path / "network") | TRAINING | {"augment_conf": {}, "max_epoch": 2}
    (tmp_path / "asr.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.chdir(tmp_path)
    assert run_stages("--stop_stage", 10) is None
    run_network = Network._run

    def only_on_silence(network, samples, layer):
        assert not samples.any()
        return run_network(network, samples, layer)

    with monkeypatch.context() as patch:
        patch.setattr(Network, "_run", only_on_silence)
        # What a failed start leaves behind is no model, and binds no setting.
        assert "accum_grad" in run_stages("--stage", 11, "--asr_args", "--accum_grad 1000")
        assert run_stages("--stage", 11, "--stop_stage", 11) is None
    assert run_stages("--stage", 12) is None
    decoded = Path("exp/asr_tiny/decode/dev")
    assert load_counts(decoded / "score_wer").rate < 0.5
    texts = read_table(decoded / "text")
    pack = shutil.move("exp/asr_tiny/model.zip", tmp_path / "model.zip")
    for folder in ("network", "exp", "dump"):
        shutil.rmtree(folder)
    Network.fetch.cache_clear()

    speech2text = Speech2Text.from_pretrained(pack)
    for key, source in read_table(Path("data/dev/wav.scp")).items():
        assert speech2text(soundfile.read(source)[0])[0][0] == texts[key]
    assert str(tmp_path).encode() not in Path(pack).read_bytes()
    with pytest.raises(UserError, match="cannot stream: its front end"):
        speech2text.stream()
    assert "only streaming models" in chunkwise("export", pack, "-o", "export.zip")[1]
    with zipfile.ZipFile(pack) as whole, zipfile.ZipFile("cut.zip", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: 999 if name == "frontend.pth" else None])
    assert "the front end is damaged" in chunkwise("transcribe", "cut.zip", "data/test")[1]
