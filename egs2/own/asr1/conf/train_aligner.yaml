base: small/general.yaml
joiner: chunkwise_aligner
joiner_conf:
    joint_size: 128
    label_smoothing: 0.1
model_conf:
    label_time: spread
