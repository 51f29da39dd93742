# The streaming CTC model that gives word times, and the Aligner its first encoder weights.
frontend_conf:
    n_mels: 40
encoder_conf:
    output_size: 64
    attention_heads: 2
    linear_units: 192
    num_blocks: 3
    intermediate_layer: 1
    subsampling_channels: 16
    dropout_rate: 0.0
joiner: null
model_conf:
    ctc_weight: 0.7
    interctc_weight: 0.3

augment_conf:
    speed: 0.1
    shift_ms: 600

batch_type: sorted
batch_size: 16
num_iters_per_epoch: 150
max_epoch: 5
optim: adamw
optim_conf:
    lr: 0.004
    fused: true
scheduler: cosineannealingwarmuprestarts
scheduler_conf:
    first_cycle_steps: 750
    warmup_steps: 100
    max_lr: 0.004
    min_lr: 0.0001
use_amp: true
keep_nbest_models: 1
num_workers: 0
log_interval: 150
use_matplotlib: false
