base: parts/stock_transducer.yaml
encoder_conf:
    main_conf:
        dynamic_chunk_training: true
        short_chunk_size: 25
        num_left_chunks: 4
