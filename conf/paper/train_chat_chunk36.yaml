base: parts/chat.yaml
encoder_conf:
    chunk_size: 36
    left_context: 216
joiner_conf:
    chunk_size: 36
