# Our streaming encoder with 600 ms chunks, and the predictor, sized for a CPU.
frontend: default
frontend_conf:
    n_mels: 40
encoder: chunkwise_conformer
encoder_conf:
    output_size: 96
    attention_heads: 4
    linear_units: 256
    num_blocks: 4
    subsampling_channels: 32
    chunk_size: 15
    left_context: 15
    dropout_rate: 0.0
decoder: rnn
decoder_conf:
    embed_size: 32
    hidden_size: 128
    dropout_rate: 0.2
