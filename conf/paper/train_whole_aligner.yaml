base: [parts/conformer.yaml, parts/offline.yaml]
joiner: aligner
joiner_conf:
    label_smoothing: 0.1
model_conf:
    delay_ms: 0
