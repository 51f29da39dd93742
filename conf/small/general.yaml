# For sentences of any kind: spliced words would hide their order from the predictor.
base: [encoder.yaml, training.yaml, muon.yaml]
augment_conf:
    splice_probability: 0.0
batch_type: numel
batch_bins: 800000  # 50 s of audio
