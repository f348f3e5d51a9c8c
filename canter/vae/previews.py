"""Sheets that show what an encoder keeps: reconstructions, and what each entry of its code does."""

import io
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from canter.common.files import write_bytes
from canter.common.images import to_frames
from canter.runs.frames import as_image
from canter.vae.network import Vae

GAP, LABEL_WIDTH, TILE_WIDTH = 3, 96, 112
Z_LIMIT = 3  # of sliders and traversals, in standard deviations of the prior
SHOWN_FRAMES = 8


@torch.no_grad()
def reconstructions(vae: Vae, frames: Tensor) -> Image.Image:
    """A sheet of a few of the shrunken uint8 `frames`, each above its reconstruction."""
    shown = frames[torch.linspace(0, len(frames) - 1, min(SHOWN_FRAMES, len(frames))).long()] / 255
    return _sheet(vae, {"frame": shown, "reconstruction": vae.decoder(vae.posterior(shown)[0])})


@torch.no_grad()
def traversals(vae: Vae, code: Tensor, count: int) -> Image.Image:
    """A sheet with a row for each of the `count` entries that vary most, which sweeps that entry of `code`."""
    rows = {}
    for entry in entries_by_spread(vae)[:count]:
        codes = code.repeat(2 * Z_LIMIT + 1, 1)
        codes[:, entry] = torch.arange(-Z_LIMIT, Z_LIMIT + 1)
        rows[f"z{entry}\nspread {vae.latent_std[entry]:.2f}"] = vae.decoder(codes)
    return _sheet(vae, rows)


def entries_by_spread(vae: Vae) -> list[int]:
    """The indices of the code's entries, starting with the one that varied most over the training frames."""
    return vae.latent_std.argsort(descending=True, stable=True).tolist()


def save_image(image: Image.Image, path: Path) -> None:
    image.save(content := io.BytesIO(), Image.registered_extensions()[path.suffix.lower()])
    write_bytes(path, content.getbuffer())


def _sheet(vae: Vae, rows: dict[str, Tensor]) -> Image.Image:
    height, width = vae.config.cropped_size
    tile = TILE_WIDTH, max(round(TILE_WIDTH * height / width), 1)
    columns = max(map(len, rows.values()))
    sheet = Image.new("RGB", (LABEL_WIDTH + columns * (tile[0] + GAP), GAP + len(rows) * (tile[1] + GAP)), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for row, (label, images) in enumerate(rows.items()):
        top = GAP + row * (tile[1] + GAP)
        draw.text((2 * GAP, top + tile[1] / 2), label, "black", font, anchor="lm")
        for column, frame in enumerate(to_frames(images)):
            sheet.paste(as_image(frame).resize(tile), (LABEL_WIDTH + column * (tile[0] + GAP), top))
    return sheet
