# The Aligner, with its CTC head helping to rank its hypotheses. This works with any joiner.
base: train_aligner.yaml
model_conf:
    ctc_rescoring: 0.3
