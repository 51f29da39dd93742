base: parts/stock_features.yaml
asr_task: asr
encoder: conformer
encoder_conf:
    output_size: 512
    attention_heads: 8
    linear_units: 2048
    num_blocks: 17
    macaron_style: true
    cnn_module_kernel: 15
    rel_pos_type: latest
model_conf:
    ctc_weight: 1.0
    report_cer: false
    report_wer: false
