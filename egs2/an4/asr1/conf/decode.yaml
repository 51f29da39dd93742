beam_size: 8
# auto: the paper's 0.5 for the Chunkwise Aligner, and no threshold for CHAT and RNN-T.
eoc_threshold: auto
