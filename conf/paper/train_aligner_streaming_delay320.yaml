base: parts/aligner.yaml
model_conf:
    delay_ms: 320
