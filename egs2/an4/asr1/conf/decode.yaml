beam_size: 8
# auto: none, unless the Aligner's training YAML has one, as the paper's do.
eoc_threshold: auto
