base: [train_rnnt_streaming.yaml, parts/offline.yaml]
