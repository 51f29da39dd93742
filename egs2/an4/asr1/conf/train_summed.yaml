# The Aligner with no alignment at all: its loss sums over the ways to fill the chunks.
base: train_aligner.yaml
joiner_conf:
    targets: ctc
augment_conf:
    splice_probability: 0.0
