# The CTC model that stage 9 trains for word times.
base: small/general.yaml
joiner: null
model_conf:
    ctc_weight: 0.7
