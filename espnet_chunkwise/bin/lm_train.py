"""ESPnet's language-model training, with checkpoints that survive a kill."""

from espnet2.tasks.lm import LMTask

from espnet_chunkwise.errors import exit_on_user_error
from espnet_chunkwise.training.trainer import ChunkwiseTrainer


class SafeLMTask(LMTask):
    trainer = ChunkwiseTrainer


if __name__ == "__main__":
    with exit_on_user_error():
        SafeLMTask.main()
