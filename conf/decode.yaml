beam_size: 8
# auto: the paper's 0.5 for the Chunkwise Aligner, and no threshold for CHAT and RNN-T.
eoc_threshold: auto
# Only for a stock streaming transducer: our chunks of 600 ms, and the four before each.
decoding_window: 600
left_context: 60
