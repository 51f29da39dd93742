# A streaming Chunkwise Aligner.
base: [parts/encoder.yaml, parts/training.yaml]
joiner: chunkwise_aligner
joiner_conf:
    chunk_size: 15
    joint_size: 128
    label_smoothing: 0.1
model_conf:
    delay_ms: 320
    interctc_weight: 0.3
