# shellcheck shell=bash
# Words put in front of each job's command: statistics (train_cmd), training and GPU decoding
# (cuda_cmd), and CPU decoding (decode_cmd). Empty means this machine. A launcher must wait for its
# job and pass its output on, as `srun --gpus 1` does.
export train_cmd=${train_cmd:-}
export cuda_cmd=${cuda_cmd:-}
export decode_cmd=${decode_cmd:-}
