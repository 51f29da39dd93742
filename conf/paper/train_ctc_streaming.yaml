base: parts/ctc.yaml
