# The CHAT paper's encoder: 8x subsampling, and 960 ms chunks that see 6 earlier ones.
base: conformer.yaml
encoder_conf:
    cnn_module_kernel: 9
    subsampling: 8
    chunk_size: 12
    left_context: 72
    slot_embedding: false
