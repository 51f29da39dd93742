# shellcheck shell=bash
# Words put in front of each job's command: statistics (train_cmd), training and GPU decoding
# (cuda_cmd), and CPU decoding (decode_cmd). A launcher must wait for its job and pass its output
# on. {gpus} becomes the number of GPUs that the job needs. With --num_nodes, each machine is a job.
case ${cmd_backend:=local} in
    local) ;;
    slurm) # add your partition, time and memory here
        srun="srun --nodes 1 --ntasks 1"
        : "${train_cmd:=${srun}}" "${decode_cmd:=${srun}}"
        cuda_cmd=${cuda_cmd:-"${srun} --cpus-per-task 8 --gres gpu:{gpus}"}
        ;;
    *)
        echo "error: cmd_backend must be local or slurm, not ${cmd_backend}" >&2
        exit 1
        ;;
esac
export train_cmd cuda_cmd decode_cmd
