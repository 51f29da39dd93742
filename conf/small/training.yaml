# Augmentation and 10,000 updates, sized for a CPU.
augment_conf:
    splice_probability: 0.5
    speed: 0.12
    shift_ms: 600
    gain_db: 10
    frequency_warp: 0.06
specaug: specaug
specaug_conf:
    freq_mask_width_range: [0, 6]
    num_freq_mask: 2
    time_mask_width_range: [0, 8]
    num_time_mask: 2

batch_type: sorted
batch_size: 16
num_iters_per_epoch: 500
max_epoch: 20
optim: adamw
optim_conf:
    lr: 0.003
    weight_decay: 0.05
    fused: true
scheduler: cosineannealingwarmuprestarts
scheduler_conf:
    first_cycle_steps: 10000
    warmup_steps: 500
    max_lr: 0.003
    min_lr: 0.00002
use_amp: true
keep_nbest_models: 5
num_workers: 0
log_interval: 100
use_matplotlib: false
