base: parts/chat.yaml
encoder_conf:
    chunk_size: 6
    left_context: 36
joiner_conf:
    chunk_size: 6
