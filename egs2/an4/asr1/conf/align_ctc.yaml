# The CTC model that stage 9 trains for word times.
base: train_ctc.yaml
augment_conf:
    splice_probability: 0.0
max_epoch: 5
scheduler_conf:
    first_cycle_steps: 2500
    warmup_steps: 250
keep_nbest_models: 1
