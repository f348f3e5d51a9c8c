"""Writes and reads folders of camera frames."""

import contextlib
import io
import os
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from canter.common.errors import CanterError
from canter.common.files import natural_sort_key, prepare_output, writing

SUFFIXES = (".jpg", ".jpeg", ".png")


class Recorder:
    """Writes numbered PNG files, after the folder's highest number. It never replaces a file."""

    def __init__(self, folder: Path) -> None:
        prepare_output(folder / "frame")
        self.folder, self.count = folder, 0
        numbers = (re.search(r"\d+$", path.stem) for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
        self.next_number = 1 + max((int(match[0]) for match in numbers if match), default=-1)

    def add(self, frame: np.ndarray) -> None:
        as_image(frame).save(content := io.BytesIO(), "PNG", compress_level=1)
        while True:
            path = self.folder / f"{self.next_number:06d}.png"
            self.next_number += 1
            # Another recorder may have taken the number.
            with writing(path), contextlib.suppress(FileExistsError), path.open("xb", buffering=0) as file:
                try:
                    if file.write(content.getbuffer()) < content.tell():
                        raise OSError("the disk took only a part of it")
                except BaseException:
                    path.unlink()
                    raise
                self.count += 1
                return


def as_image(frame: np.ndarray) -> Image.Image:
    return Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)


def find_frames(folder: Path) -> list[Path]:
    """List the images in a folder and its subfolders by number, without hidden files such as macOS's `._*`."""
    if not folder.is_dir():
        raise CanterError(f"{folder} is not a folder. `canter vae collect` makes one of frames.")
    found = []
    for parent, children, names in os.walk(folder):
        children[:] = [name for name in children if not name.startswith(".")]
        found += [Path(parent, name) for name in names if name.lower().endswith(SUFFIXES) and name[0] != "."]
    if not found:
        raise CanterError(f"{folder} holds no JPEG or PNG files.")
    return sorted(found, key=natural_sort_key)


def read_frame(path: Path) -> np.ndarray:
    """Read an image upright, as a uint8 array of height x width x 1 or 3 channels."""
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode == "I;16":  # Pillow's own conversion would clip it
                return (np.asarray(image)[..., None] >> 8).astype(np.uint8)
            return np.atleast_3d(np.array(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")))
    except Image.UnidentifiedImageError:
        raise CanterError(f"{path} is not a JPEG or PNG image") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise CanterError(f"{path} cannot be read ({getattr(error, 'strerror', None) or error})") from None
