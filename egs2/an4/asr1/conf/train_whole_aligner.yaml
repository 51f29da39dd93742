# The original Aligner: offline, with the whole utterance as one chunk.
base: [parts/encoder.yaml, parts/training.yaml, parts/short.yaml]
encoder_conf:
    chunk_size: null
    intermediate_layer: 1  # leaves three layers to move the labels
joiner: aligner
joiner_conf:
    joint_size: 128
    label_smoothing: 0.1
model_conf:
    delay_ms: 0
