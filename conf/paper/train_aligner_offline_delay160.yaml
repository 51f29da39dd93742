base: [parts/aligner.yaml, parts/offline.yaml]
model_conf:
    delay_ms: 160
