"""Write generated JPEG images. Each has a mean colour of its own, which any large crop of it keeps."""

from pathlib import Path

import numpy as np
from PIL import Image

_QUALITY = 90


def write(folder: Path, count: int, width: int, height: int) -> None:
    rng = np.random.default_rng(0)
    colours = rng.integers(70, 186, (count, 3))
    for number, colour in enumerate(colours):
        # Detail at two scales makes the files about as large as photographs.
        blotches = rng.normal(0, 18, (height // 4, width // 4, 3)).repeat(4, axis=0).repeat(4, axis=1)
        pixels = colour + blotches + rng.normal(0, 4, (height, width, 1))
        Image.fromarray(pixels.round().clip(0, 255).astype("u1")).save(folder / f"{number}.jpg", quality=_QUALITY)
    np.save(folder / "colours.npy", colours)
