"""Saving a figure whose labels are users' text."""

import re
import warnings
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.text import Text

from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.errors import warn

BLUE, RED = "#4878a8", "#c03030"


def save_figure(figure: Figure, path: Path) -> None:
    # Any installed CJK font serves for the characters that the default one lacks.
    fallbacks = sorted(name for name in get_font_names() if re.search("CJK|Gothic|WenQuanYi", name))
    for text in figure.findobj(Text):
        text.set(fontfamily=["DejaVu Sans", *fallbacks[:3]], parse_math=False)
    with atomic_file(path, "wb") as file, warnings.catch_warnings(record=True) as complaints:
        figure.savefig(file, format=path.suffix[1:])
    if any("Glyph" in str(complaint.message) for complaint in complaints):
        warn("no installed font has all the characters; try apt-get install fonts-noto-cjk")
