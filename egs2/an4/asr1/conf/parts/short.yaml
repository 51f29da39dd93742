# The minor baselines get 4,000 updates, so that the whole comparison fits in a few CPU hours.
max_epoch: 8
scheduler_conf:
    first_cycle_steps: 4000
    warmup_steps: 400
keep_nbest_models: 2
