base: conformer.yaml
joiner: chunkwise_aligner
joiner_conf:
    chunk_size: 15
    targets: word_times
    band: 0
    eoc_threshold: 0.5
model_conf:
    label_time: word_end
