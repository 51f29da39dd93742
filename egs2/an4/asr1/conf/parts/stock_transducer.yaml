# ESPnet's own transducer, at the size of our models.
base: stock_features.yaml
asr_task: asr_transducer
encoder_conf:
    input_conf:
        vgg_like: false
        conv_size: 32
        subsampling_factor: 4
    body_conf:
        - block_type: conformer
          num_blocks: 4
          hidden_size: 96
          linear_size: 256
          heads: 4
          conv_mod_kernel_size: 15
decoder: rnn
decoder_conf:
    embed_size: 32
    hidden_size: 128
    dropout_rate: 0.2
    embed_dropout_rate: 0.2
joint_network_conf:
    joint_space_size: 128
model_conf:
    auxiliary_ctc_weight: 0.6  # the sum of our two CTC weights
