# Streaming CHAT.
base: [parts/encoder.yaml, parts/training.yaml]
joiner: chat
joiner_conf:
    chunk_size: 15
    attention_heads: 4
model_conf:
    ctc_weight: 0.3
    interctc_weight: 0.3
