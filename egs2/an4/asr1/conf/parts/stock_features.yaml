# The features and the masks of our models, in ESPnet's terms.
base: training.yaml
frontend_conf:
    n_mels: 40
    win_length: 400
    hop_length: 160
specaug_conf:
    apply_time_warp: false
# With our models' rate and CTC weight, the stock transducer never starts to use the audio.
scheduler_conf:
    max_lr: 0.001
