base: conformer.yaml
joiner: null
model_conf:
    ctc_weight: 0.7
    interctc_weight: 0.3
