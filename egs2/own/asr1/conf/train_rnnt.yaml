base: small/general.yaml
joiner: rnnt
joiner_conf:
    joint_size: 128
model_conf:
    ctc_weight: 0.3
