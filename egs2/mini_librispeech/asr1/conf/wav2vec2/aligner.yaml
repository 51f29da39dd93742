# No outside alignment: the targets are the best path of the model's own CTC head.
base: common.yaml
joiner: chunkwise_aligner
joiner_conf:
    chunk_size: 5
    joint_size: 64
    targets: ctc
    band: 0
