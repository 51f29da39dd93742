beam_size: 8
# auto: none, unless the Aligner's training YAML has one, as the paper's do.
eoc_threshold: auto
# Only for a stock streaming transducer: our chunks of 600 ms, and the four before each.
decoding_window: 600
left_context: 60
