base: training.yaml
frontend_conf:
    win_length: 400
    hop_length: 160
