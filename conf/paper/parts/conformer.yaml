# The Aligner paper's streaming encoder (600 ms chunks) and predictor: about 110 M parameters.
base: training.yaml
encoder: chunkwise_conformer
encoder_conf:
    output_size: 512
    attention_heads: 8
    linear_units: 2048
    num_blocks: 17
    cnn_module_kernel: 15
    subsampling: 4
    chunk_size: 15
    left_context: 15
decoder: rnn
decoder_conf:
    hidden_size: 640
