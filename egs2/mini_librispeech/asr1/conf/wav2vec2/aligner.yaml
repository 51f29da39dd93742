# No alignment: the loss sums over the chunks near the model's own CTC head's choice.
base: common.yaml
joiner: chunkwise_aligner
joiner_conf:
    chunk_size: 8
    joint_size: 64
    targets: ctc
