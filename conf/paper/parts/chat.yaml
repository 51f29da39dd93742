base: fastconformer.yaml
joiner: chat
joiner_conf:
    chunk_size: 12
    attention_heads: 4
