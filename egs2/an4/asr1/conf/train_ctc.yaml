# Plain CTC on our streaming encoder.
base: [parts/encoder.yaml, parts/training.yaml, parts/short.yaml]
joiner: null
model_conf:
    ctc_weight: 0.7
    interctc_weight: 0.3
