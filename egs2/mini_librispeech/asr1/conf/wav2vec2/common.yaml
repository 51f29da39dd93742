# Three layers of our encoder on a frozen wav2vec 2.0, which makes the model offline.
frontend: huggingface
frontend_conf:
    model: facebook/wav2vec2-base-960h
encoder: chunkwise_conformer
encoder_conf:
    subsampling: 1  # at 40 ms a frame, CTC has too few frames for letters
    output_size: 64
    attention_heads: 2
    linear_units: 128
    num_blocks: 3
    cnn_module_kernel: 7
    intermediate_layer: 1
    chunk_size: null
    dropout_rate: 0.0
decoder: rnn
decoder_conf:
    embed_size: 32
    hidden_size: 64
    dropout_rate: 0.5
model_conf:
    delay_ms: 160  # room for training to shift the features by a chunk

batch_type: numel
batch_bins: 600000  # 37 s of audio
num_iters_per_epoch: 300
max_epoch: 16
optim: muon
optim_conf:
    lr: 0.003
    weight_decay: 0.1
    fused: true
scheduler: cosineannealingwarmuprestarts
scheduler_conf:
    first_cycle_steps: 4800
    warmup_steps: 50
    max_lr: 0.005
    min_lr: 0.00002
use_amp: true
keep_nbest_models: 2
num_workers: 0
log_interval: 100
use_matplotlib: false
