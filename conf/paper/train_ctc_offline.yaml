base: [parts/ctc.yaml, parts/offline.yaml]
