# ESPnet's own attention encoder-decoder, with joint CTC as usual.
base: train_stock_ctc.yaml
decoder: transformer
decoder_conf:
    attention_heads: 4
    linear_units: 256
    num_blocks: 1
    use_flash_attn: false
model_conf:
    ctc_weight: 0.3
    lsm_weight: 0.1
