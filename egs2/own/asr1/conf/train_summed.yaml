# The Aligner with no alignment, so stage 9 has nothing to do.
base: train_aligner.yaml
joiner_conf:
    targets: ctc
