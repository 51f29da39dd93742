# A streaming Chunkwise Aligner, with the paper's loss and search.
base: [parts/encoder.yaml, parts/training.yaml]
joiner: chunkwise_aligner
joiner_conf:
    chunk_size: 15
    joint_size: 128
    label_smoothing: 0.1
    eoc_threshold: 0.5
model_conf:
    delay_ms: 320
    interctc_weight: 0.3
