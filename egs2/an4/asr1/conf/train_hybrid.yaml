# The Aligner with a stronger CTC head, which also helps to rank its hypotheses.
base: train_aligner.yaml
encoder_conf:
    intermediate_layer: 3
model_conf:
    interctc_weight: 0.5
    ctc_rescoring: 0.3
