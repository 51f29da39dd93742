# One decoder layer keeps its size near the others'.
base: train_stock_ctc.yaml
decoder: transformer
decoder_conf:
    attention_heads: 8
    linear_units: 2048
    num_blocks: 1
model_conf:
    ctc_weight: 0.3
    lsm_weight: 0.1
