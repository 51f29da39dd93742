base: common.yaml
joiner: chat
joiner_conf:
    chunk_size: 4
