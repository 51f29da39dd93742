# The control: an RNN-T head on our streaming encoder.
base: [parts/encoder.yaml, parts/training.yaml]
joiner: rnnt
joiner_conf:
    joint_size: 128
model_conf:
    ctc_weight: 0.3
    interctc_weight: 0.3
