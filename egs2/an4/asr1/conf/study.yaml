# For ./run.sh --study. Short chunks last 300 ms and long ones 1,200 ms.
base: [parts/study.yaml, parts/quick.yaml]
runs:
    mfa_320:
        joiner_conf: {chunk_size: 10}
    summed:
        # With whole words a chunk has few labels, so the loss can afford every assignment.
        joiner_conf: {chunk_size: 10, targets: none, max_labels: 4}
        model_conf: {delay_ms: 320, interctc_weight: 0.3}
    summed_short: {encoder_conf: {chunk_size: 5}, joiner_conf: {chunk_size: 5}}
    summed_long: {encoder_conf: {chunk_size: 20}, joiner_conf: {chunk_size: 20, max_labels: 7}}
    chat:
        joiner_conf: {chunk_size: 10}
    chat_short: {encoder_conf: {chunk_size: 5}, joiner_conf: {chunk_size: 5}}
    chat_long: {encoder_conf: {chunk_size: 20}, joiner_conf: {chunk_size: 20}}
