# The optimiser that learned fastest on AN4, at the rate and decay that did best on its dev set.
optim: muon
optim_conf:
    lr: 0.003
    weight_decay: 0.1
    fused: true
scheduler_conf:
    max_lr: 0.01
    warmup_steps: 100
