# 3,000 updates by Muon, on frames of 60 ms. Ten of them make a chunk of 600 ms.
base: [encoder.yaml, training.yaml, muon.yaml]
frontend_conf: {n_mels: 48, window_ms: 32, hop_ms: 15}
encoder_conf: {chunk_size: 10, left_context: 10, cnn_module_kernel: 9}
augment_conf: {splice_probability: 0.0}
specaug_conf: {time_mask_width_range: [0, 6]}
max_epoch: 6
scheduler_conf: {first_cycle_steps: 3000}
keep_nbest_models: 2
