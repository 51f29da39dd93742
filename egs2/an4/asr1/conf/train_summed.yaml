# The Aligner with no alignment at all: the study's run `summed`.
base: parts/quick.yaml
joiner: chunkwise_aligner
joiner_conf:
    chunk_size: 10
    joint_size: 128
    label_smoothing: 0.1
    targets: none
    max_labels: 4
