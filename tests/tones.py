"""A language of four words, each a pure tone: models learn it in seconds."""

import io

import numpy as np
import soundfile
import torch

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.build import REGISTRY, build_model, complete_sections
from espnet_chunkwise.data.folder import Utterance, write_folder
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.storage import StoredModel

RATE = 16000
PITCHES = {"DO": 300, "RE": 700, "MI": 1400, "FA": 2600}
TOKENS = ["<blank>", "<unk>", *PITCHES, "<sos/eos>"]
JOINER_CONFS = {
    "chunkwise_aligner": {"chunk_size": 5, "joint_size": 32},
    "chat": {"chunk_size": 5, "attention_heads": 2},
    "rnnt": {"joint_size": 32},
}
WHOLE_ALIGNER_CONF = {"joint_size": 32}


def speak(text, rate=RATE, pause=0.1, seed=0):
    """Samples and word times. A word lasts 0.2 s, and a comma adds 2.5 s of silence."""
    pieces, intervals, clock = [], [], 0.0
    for word in text.replace(",", " ,").split():
        silence = 2.5 if word == "," else pause
        pieces.append(np.zeros(round(silence * rate)))
        clock += silence
        if word != ",":
            time = np.arange(round(0.2 * rate)) / rate
            envelope = np.minimum(1, 100 * np.minimum(time, 0.2 - time))
            pieces.append(0.3 * envelope * np.sin(2 * np.pi * PITCHES[word] * time))
            intervals.append((word, clock, clock + 0.2))
            clock += 0.2
    samples = np.concatenate([*pieces, np.zeros(round(pause * rate))])
    samples += np.random.default_rng(seed).normal(0, 1e-3, len(samples))
    return samples.astype(np.float32), WordTimes.from_intervals(intervals)


def sentences(count, seed=0, longest=4):
    random = np.random.default_rng(seed)
    return [
        " ".join(random.choice([*PITCHES], random.integers(1, longest + 1))) for _ in range(count)
    ]


def write_corpus(folder, texts):
    """A Kaldi data folder. Returns the true word times by id."""
    (folder / "audio").mkdir(parents=True)
    utterances, truth = [], {}
    for number, text in enumerate(texts):
        key = f"{folder.name}{number:03}"
        samples, truth[key] = speak(text, pause=0.08 + 0.03 * (number % 5), seed=number)
        soundfile.write(path := folder / "audio" / f"{key}.wav", samples, RATE)
        utterances.append(Utterance(id=key, source=str(path), text=text, speaker=f"s{number % 2}"))
    write_folder(folder, utterances)
    return truth


def tiny_config(joiner="chunkwise_aligner", **encoder):
    return {
        "frontend_conf": {"n_mels": 16},
        "encoder_conf": {
            "output_size": 32,
            "attention_heads": 2,
            "linear_units": 32,
            "num_blocks": 2,
            "cnn_module_kernel": 5,
            "subsampling_channels": 4,
            "chunk_size": 5,
            "left_context": 5,
            "dropout_rate": 0.0,
            **encoder,
        },
        "decoder_conf": {"embed_size": 8, "hidden_size": 32, "dropout_rate": 0.0},
        "joiner": joiner,
        "joiner_conf": dict((JOINER_CONFS | {"aligner": WHOLE_ALIGNER_CONF}).get(joiner, {})),
        "model_conf": {"delay_ms": 120} | ({} if joiner else {"ctc_weight": 1.0}),
    }


def model_of(config, seed=0):
    torch.manual_seed(seed)
    model = build_model(config, Vocabulary(TOKENS, "word"))
    model.normalize.mean.fill_(-7)
    model.normalize.deviation.fill_(5)
    return model.eval()


def tiny_model(joiner="chunkwise_aligner", seed=0, **encoder):
    return model_of(tiny_config(joiner, **encoder), seed)


def overfitted(config, texts, steps=400):
    model = model_of(config).train()
    batch, optimiser = make_batch(model, texts), torch.optim.Adam(model.parameters(), 0.006)
    for _ in range(steps):
        optimiser.zero_grad()
        model(**batch)[0].backward()
        optimiser.step()
    return model.eval()


def write_pack(path, model, config):
    config = config | {key: next(iter(REGISTRY[key])) for key in REGISTRY if key not in config}
    config |= {"chunkwise_format": 1, "token_list": TOKENS, "token_type": "word"}
    config |= {"normalize_conf": {}}
    torch.save(model.state_dict(), weights := io.BytesIO())
    StoredModel(path, config | complete_sections(config), None, weights.getvalue()).write_pack(path)
    return path


def make_batch(model, texts):
    spoken = [speak(text) for text in texts]
    columns = {
        "speech": [samples for samples, _ in spoken],
        "text": [np.array(model.vocabulary.encode(text), np.int64) for text in texts],
    }
    if model.needs_times:
        columns["label_chunks"] = [model.grid.assign(t.spans[:, 1], len(s)) for s, t in spoken]
    batch = {}
    for name, rows in columns.items():
        tensors = [torch.from_numpy(row) for row in rows]
        batch[name] = torch.nn.utils.rnn.pad_sequence(tensors, True, 0 if name == "speech" else -1)
        batch[f"{name}_lengths"] = torch.tensor([len(row) for row in rows])
    return batch
