# A small LSTM language model for stages 6 to 8, in ESPnet's own terms.
lm: seq_rnn
lm_conf:
    unit: 128
    nlayers: 1
    dropout_rate: 0.2
batch_type: sorted
batch_size: 32
max_epoch: 20
optim: adam
optim_conf:
    lr: 0.003
best_model_criterion:
    - [valid, loss, min]
keep_nbest_models: 1
num_workers: 0
use_matplotlib: false
