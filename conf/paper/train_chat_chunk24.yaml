base: parts/chat.yaml
encoder_conf:
    chunk_size: 24
    left_context: 144
joiner_conf:
    chunk_size: 24
