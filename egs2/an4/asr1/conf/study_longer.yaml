# For ./run.sh --study: rnnt and summed with twice the updates. The control is tuned for that.
base: parts/quick.yaml
max_epoch: 12
scheduler_conf: {first_cycle_steps: 6000}

decodings:
    beam: --beam_size 8
    greedy: --beam_size 1

runs:
    rnnt:
        seeds: 3
        joiner: rnnt
        joiner_conf: {joint_size: 128}
        encoder_conf: {dropout_rate: 0.1}
        decoder_conf: {embed_size: 16, hidden_size: 64, dropout_rate: 0.5}
        optim_conf: {weight_decay: 0.2}
    summed:
        seeds: 3
        joiner: chunkwise_aligner
        joiner_conf: {chunk_size: 10, joint_size: 128, label_smoothing: 0.1, targets: none, max_labels: 4}
