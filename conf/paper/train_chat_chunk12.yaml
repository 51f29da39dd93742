base: parts/chat.yaml
encoder_conf:
    chunk_size: 12
    left_context: 72
joiner_conf:
    chunk_size: 12
