# Muon, which learns AN4 in far fewer updates than AdamW. See docs/study.md.
optim: muon
optim_conf:
    lr: 0.003
    weight_decay: 0.1
    fused: true
scheduler_conf:
    max_lr: 0.01
    warmup_steps: 100
