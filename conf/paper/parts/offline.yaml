encoder_conf:
    chunk_size: null
