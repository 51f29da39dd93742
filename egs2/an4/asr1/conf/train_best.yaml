# The study's run mfa_320, with spliced words and more updates. For ./run.sh --asr_tag best.
base: parts/quick.yaml
joiner: chunkwise_aligner
joiner_conf:
    chunk_size: 10
    joint_size: 128
    label_smoothing: 0.1
model_conf:
    delay_ms: 320
augment_conf:
    splice_probability: 0.5
max_epoch: 10
scheduler_conf:
    first_cycle_steps: 5000
