# The Aligner paper's optimiser and schedule. It gives no batch size or masks; these are ours.
specaug: specaug
specaug_conf:
    apply_time_warp: false
    freq_mask_width_range: [0, 27]
    num_freq_mask: 2
    time_mask_width_ratio_range: [0.0, 0.05]
    num_time_mask: 10
batch_type: numel
batch_bins: 16000000  # 1,000 s of audio, shared by all GPUs
accum_grad: 2
max_epoch: 100
optim: adam
optim_conf:
    lr: 0.0015
    weight_decay: 0.000001
    fused: true
scheduler: warmuplr
scheduler_conf:
    warmup_steps: 25000
use_amp: true
keep_nbest_models: 10
num_workers: 4
