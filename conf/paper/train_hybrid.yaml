# The streaming Aligner, whose CTC head also helps to rank its hypotheses.
base: train_aligner_streaming_delay320.yaml
model_conf:
    ctc_rescoring: 0.3
