"""Fetching a corpus archive from its public home."""

import sys
import tarfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

from espnet_chunkwise.atomic import atomic_folder
from espnet_chunkwise.errors import UserError


def download(url: str, folder: Path) -> Path:
    """Unpack the tar archive at `url` as `folder`, unless an earlier run has."""
    if not folder.exists():
        print(f"downloading {url}", file=sys.stderr)
        try:
            with (
                urllib.request.urlopen(url, timeout=60) as response,
                tarfile.open(fileobj=response, mode="r|*") as archive,
                atomic_folder(folder) as draft,
            ):
                archive.extractall(draft, filter="data")
        except (OSError, HTTPException, tarfile.TarError) as error:
            raise UserError(
                f"could not download {url} ({error}). If you have the corpus, give its folder "
                "with --corpus."
            ) from None
    return folder
