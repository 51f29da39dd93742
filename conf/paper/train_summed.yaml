# The streaming Aligner with no alignment: a sum over the chunks near its own CTC path.
base: parts/conformer.yaml
joiner: chunkwise_aligner
joiner_conf:
    targets: ctc
