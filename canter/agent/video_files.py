"""Writes GIFs and MP4s a frame at a time.

Frames go to a scratch file that has no name, so not even a kill leaves it behind. Only a whole video replaces a file.
"""

import contextlib
import shutil
import signal
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import imageio_ffmpeg  # type: ignore[import-untyped]
import numpy as np
from PIL import GifImagePlugin, Image

from canter.common.errors import CanterError, RunError
from canter.common.files import atomic_path, atomic_write, writing
from canter.common.processes.signals import handling_stop_signals

MAX_GIF_PIXELS = 10**9  # over all frames
LONGEST_GIF_SIDE = 4096
LONGEST_GIF_DELAY = 65535  # hundredths of a second
TRANSPARENT = 255  # the last of a frame's colours, for pixels that did not change
PIXELS_PER_SAMPLE = 64  # for choosing those colours
FRAMES_AHEAD = 2  # that may wait to be encoded
GIF_TRAILER = b";"
# The form of H.264 that every video player takes. It needs an even width and height.
H264 = ["-vf", "scale=ceil(iw/2)*2:ceil(ih/2)*2", "-c:v", "libx264", "-pix_fmt", "yuv420p", "-crf", "25"]

AddFrame = Callable[[Image.Image, int], None]  # an RGB image of the video's size, and how many frames to show it for


@contextlib.contextmanager
def gif_file(path: Path, frames_per_second: float, expected_frames: int) -> Iterator[AddFrame]:
    with _scratch_file(path) as scratch:
        gif = _Gif(path, scratch, frames_per_second, expected_frames)
        with _in_the_background(gif.add) as add:
            yield add
        gif.finish()
        with _signals_held_back(), atomic_write(path) as file:
            scratch.seek(0)
            shutil.copyfileobj(scratch, file)


@contextlib.contextmanager
def mp4_file(path: Path, frames_per_second: float) -> Iterator[AddFrame]:
    with _scratch_file(path) as scratch, contextlib.ExitStack() as cleanup:
        encoder: _Ffmpeg | None = None

        def add(image: Image.Image, count: int) -> None:
            nonlocal encoder
            if encoder is None:
                size, rate = f"{image.width}x{image.height}", str(Fraction(frames_per_second).limit_denominator())
                source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", rate, "-i", "-"]
                encoder = _Ffmpeg(path, [*source, *H264, "-f", "nut", "-"], subprocess.PIPE, scratch)
                cleanup.callback(encoder.close)
            for _ in range(count):
                encoder.write(image.tobytes())

        yield add
        if encoder is None:
            raise _no_frames(path)
        encoder.finish()
        scratch.seek(0)
        # An MP4 has an index, which ffmpeg writes only to a file with a name.
        with _signals_held_back(), atomic_path(path) as partial:
            words = ["-i", "-", "-c", "copy", "-movflags", "+faststart", "-f", "mp4", str(partial)]
            with contextlib.closing(_Ffmpeg(path, words, scratch, subprocess.DEVNULL)) as packer:
                packer.finish()


class _Gif:
    """Streams a GIF with two frames in memory, where Pillow's `save` would keep them all until the end."""

    def __init__(self, path: Path, file: IO[bytes], frames_per_second: float, expected_frames: int) -> None:
        self._path, self._file, self._rate, self._expected_frames = path, file, frames_per_second, expected_frames
        self._shown: np.ndarray | None = None  # the colours on the screen
        # The last changed region, whose delay is not yet known, and its corner, which is None for the first image.
        self._patch: tuple[Image.Image, tuple[int, int] | None] | None = None
        self._index_of = np.zeros(2**24, np.uint8)  # for each colour of the latest image, its place in the palette
        self._images = self._frames = self._hundredths_written = 0

    def add(self, image: Image.Image, count: int) -> None:
        self._images += 1
        _check_gif_size(image, max(self._images, self._expected_frames))
        indexed = self._quantized(image)
        shown = _packed(indexed)
        if self._shown is None:
            self._write(GifImagePlugin.getheader(indexed.copy(), info={"loop": 0})[0])
            self._patch = indexed, None
        elif (changed := shown != self._shown).any():
            self._write_patch()
            indexed.paste(TRANSPARENT, mask=Image.fromarray(~changed))
            box = Image.fromarray(changed).getbbox()
            assert box is not None
            self._patch = indexed.crop(box), box[:2]
        self._shown, self._frames = shown, self._frames + count

    def _quantized(self, image: Image.Image) -> Image.Image:
        """Pillow's median cut takes its time for each pixel. So it gets a small sample, which has every colour."""
        pixels = _packed(image)
        colours, counts = np.unique_counts(pixels)
        sample = colours.repeat(-(-counts // PIXELS_PER_SAMPLE))
        reduced = Image.frombytes("RGB", (len(sample), 1), sample.tobytes(), "raw", "RGBX").quantize(TRANSPARENT)
        self._index_of[sample] = np.asarray(reduced)[0]
        indexed = Image.fromarray(self._index_of.take(pixels))
        indexed.putpalette(bytes(reduced.getpalette() or ()).ljust(3 * 256, b"\0"))
        return indexed

    def finish(self) -> None:
        self._write_patch()
        self._write([GIF_TRAILER])

    def _write_patch(self) -> None:
        if self._patch is None:
            raise _no_frames(self._path)
        # A GIF counts in hundredths of a second. Rounding the times, not the delays, keeps the pace exact.
        end = round(self._frames / self._rate * 100)
        delay, self._hundredths_written = min(end - self._hundredths_written, LONGEST_GIF_DELAY), end
        image, corner = self._patch
        options: dict[str, Any] = {"duration": 10 * delay, "disposal": 1, "include_color_table": True}
        if corner is not None:
            options["transparency"] = TRANSPARENT
        self._write(GifImagePlugin.getdata(image, corner or (0, 0), **options))

    def _write(self, pieces: list[bytes]) -> None:
        with writing(self._path):
            self._file.writelines(pieces)
            self._file.flush()
        pieces.clear()  # Pillow's list lives until a garbage collection


def _packed(image: Image.Image) -> np.ndarray:
    """Return each pixel's colour as one number."""
    return np.asarray(image.convert("RGBA")).view("<u4")[..., 0] & 0xFFFFFF


def _check_gif_size(image: Image.Image, frames: int) -> None:
    size, most_frames = f"{image.width}x{image.height}", MAX_GIF_PIXELS // (image.width * image.height)
    if max(image.size) > LONGEST_GIF_SIDE:
        raise CanterError(
            f"a GIF is at most {LONGEST_GIF_SIDE} pixels a side, and the env's frames are {size}. Use --video."
        )
    if frames > most_frames:
        limit = f"{MAX_GIF_PIXELS:,} pixels, which is {most_frames} frames of {size}"
        raise CanterError(f"a GIF holds at most {limit}. Lower -n, or use --video.")


class _Ffmpeg:
    """An ffmpeg process. imageio's writer ignores its exit status, and so takes a truncated file for a whole one."""

    def __init__(self, path: Path, words: list[str], stdin: int | IO[bytes], stdout: int | IO[bytes]) -> None:
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-xerror", "-nostdin", *words]
        self._path = path
        # With Python's signal settings, a limit on file sizes is an error that ffmpeg names.
        self._process = subprocess.Popen(
            command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, restore_signals=False
        )

    def write(self, data: bytes) -> None:
        assert self._process.stdin is not None
        try:
            self._process.stdin.write(data)
        except OSError:
            self.finish()
            raise RunError(f"cannot write {self._path}: ffmpeg ended early.") from None

    def finish(self) -> None:
        errors = self._process.communicate()[1].decode(errors="replace").splitlines()
        if errors or self._process.returncode:
            cause = errors[0].rpartition("] ")[2] if errors else f"ffmpeg's status is {self._process.returncode}"
            raise RunError(f"cannot write {self._path}: {cause.rstrip('.')}.")

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()


def _no_frames(path: Path) -> RunError:
    return RunError(f"cannot write {path}: the env took no step, so there is no frame.")


@contextlib.contextmanager
def _in_the_background(add_frame: AddFrame) -> Iterator[AddFrame]:
    """Encode frames in a thread while the next are rendered. An error is raised by a later call, or at the end."""
    pending: deque[Future[None]] = deque()

    def add(image: Image.Image, count: int) -> None:
        while pending and (pending[0].done() or len(pending) >= FRAMES_AHEAD):
            pending.popleft().result()
        pending.append(thread.submit(add_frame, image.copy(), count))

    with ThreadPoolExecutor(1) as thread:
        yield add
        for frame in pending:
            frame.result()


@contextlib.contextmanager
def _scratch_file(path: Path) -> Iterator[IO[bytes]]:
    """Open a nameless file on the video's own disk, since the temporary folder may be in memory."""
    with writing(path):
        file = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
    try:
        yield file
    finally:
        with contextlib.suppress(OSError):  # a write that failed is tried again here
            file.close()


@contextlib.contextmanager
def _signals_held_back() -> Iterator[None]:
    """Delay stop signals while a partial file has a name, so that none is left behind."""
    caught: list[int] = []
    try:
        with handling_stop_signals(lambda number, _: caught.append(number)):
            yield
    finally:
        if caught:
            signal.raise_signal(caught[0])
