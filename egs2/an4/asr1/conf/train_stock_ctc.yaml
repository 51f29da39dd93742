# ESPnet's own CTC model with full context, at the size of our models.
base: [parts/stock_features.yaml, parts/short.yaml]
asr_task: asr
encoder: conformer
encoder_conf:
    output_size: 96
    attention_heads: 4
    linear_units: 256
    num_blocks: 4
    macaron_style: true
    cnn_module_kernel: 15
    rel_pos_type: latest
    dropout_rate: 0.0
    positional_dropout_rate: 0.0
    use_flash_attn: false
model_conf:
    ctc_weight: 1.0
    report_cer: false
    report_wer: false
