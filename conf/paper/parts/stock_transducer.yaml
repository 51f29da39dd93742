base: stock_features.yaml
asr_task: asr_transducer
encoder_conf:
    input_conf:
        vgg_like: false
        conv_size: 256
        subsampling_factor: 4
    body_conf:
        - block_type: conformer
          num_blocks: 17
          hidden_size: 512
          linear_size: 2048
          heads: 8
          conv_mod_kernel_size: 15
          dropout_rate: 0.1
decoder: rnn
decoder_conf:
    embed_size: 256
    hidden_size: 640
    dropout_rate: 0.1
joint_network_conf:
    joint_space_size: 640
model_conf:
    auxiliary_ctc_weight: 0.3
batch_bins: 4000000  # its lattice needs the memory
accum_grad: 8
