base: small/general.yaml
joiner: chat
model_conf:
    ctc_weight: 0.3
