"""A stock model is packed in ESPnet's own format, for ESPnet's own tools."""

import io
from contextlib import redirect_stdout
from pathlib import Path

from espnet2.main_funcs.pack_funcs import pack

from espnet_chunkwise.storage import StoredModel


def pack_stock(stored: StoredModel, config: Path, path: Path) -> None:
    named = (stored.config["normalize_conf"].get("stats_file"), stored.config["bpemodel"])
    draft = path.with_name(f".partial.{path.name}")  # ESPnet picks the format by the suffix
    with redirect_stdout(io.StringIO()):
        files = {"asr_model_file": stored.origin}, {"asr_train_config": config}
        pack(*files, draft, list(filter(None, named)))
    draft.replace(path)
