"""Print what a wav2vec 2.0 front end recognises by itself, with its own CTC layer.

Usage: frontend_ctc.py MODEL DATA_DIR FEATURE_DIR >text
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCTC, AutoTokenizer

from espnet_chunkwise.data.folder import load_audio, read_folder
from espnet_chunkwise.pretrained.frontend import PretrainedFrontend

name, data, features = sys.argv[1:]
frontend = PretrainedFrontend(model=name).eval()
frontend.feature_dir = Path(features)
layer = AutoModelForCTC.from_pretrained(name).lm_head
tokenizer = AutoTokenizer.from_pretrained(name)
utterances = read_folder(Path(data))
for utterance, samples in load_audio(
    utterances, frontend.sample_rate, lambda failed, cause: sys.exit(f"{failed.id}: {cause}")
):
    print(utterance.id, tokenizer.decode(layer(frontend(torch.from_numpy(samples))).argmax(-1)))
