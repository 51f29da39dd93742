# For ./run.sh --study. All runs share these settings, so none splices words: that takes an alignment.
base: general.yaml

decodings:
    beam: --beam_size 8 --eoc_threshold null
    threshold: --beam_size 8 --eoc_threshold 0.5
    greedy: --beam_size 1
references: [rnnt, mfa_320]

runs:
    rnnt:
        seeds: 3
        joiner: rnnt
        joiner_conf: {joint_size: 128}
        decoder_conf: {dropout_rate: 0.5}

    # The Aligner on word times, by their source and the delay in ms.
    mfa_320:
        seeds: 3
        align_source: mfa
        joiner: chunkwise_aligner
        joiner_conf: {joint_size: 128, label_smoothing: 0.1}
        model_conf: {delay_ms: 320}
    mfa_160: {like: mfa_320, model_conf: {delay_ms: 160}}
    mfa_0: {like: mfa_320, model_conf: {delay_ms: 0}}
    ctc_0: {like: mfa_0, align_source: ctc}  # a streaming CTC model's times are late already

    # The Aligner with no alignment.
    summed:
        seeds: 3
        joiner: chunkwise_aligner
        joiner_conf: {joint_size: 128, label_smoothing: 0.1, targets: ctc}
    summed_short: {like: summed, encoder_conf: {chunk_size: 8}, joiner_conf: {chunk_size: 8}}
    summed_long: {like: summed, encoder_conf: {chunk_size: 30}, joiner_conf: {chunk_size: 30}}

    chat:
        joiner: chat
        decoder_conf: {dropout_rate: 0.5}
    chat_short: {like: chat, encoder_conf: {chunk_size: 8}, joiner_conf: {chunk_size: 8}}
    chat_long: {like: chat, encoder_conf: {chunk_size: 30}, joiner_conf: {chunk_size: 30}}
