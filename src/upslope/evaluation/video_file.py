"""Frames into the bytes of an MP4 or a GIF, by ffmpeg."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from pathlib import Path

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.storage import outputs

FORMATS = {
    ".mp4": "-vcodec libx264 -pix_fmt yuv420p -crf 25 -vf pad=ceil(iw/2)*2:ceil(ih/2)*2",  # which needs even sides
    ".gif": "-vcodec gif -pix_fmt rgb8",
}


class Encoder:
    """imageio-ffmpeg's own writer ignores how ffmpeg ended, so a full disk would pass for success."""

    def __init__(self, path: Path, shape: tuple[int, ...], fps: float) -> None:
        import imageio_ffmpeg

        self.shape, self._path, suffix = shape, path, path.suffix.lower()
        source = f"-v error -xerror -f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {float(fps)} -i -"
        with outputs.writing(path):
            self._folder = tempfile.TemporaryDirectory()
            self._draft = Path(self._folder.name, f"draft{suffix}").absolute()
            command = [imageio_ffmpeg.get_ffmpeg_exe(), *source.split(), *FORMATS[suffix].split(), str(self._draft)]
            self._ffmpeg = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            )

    def add(self, frame: Array) -> None:
        assert self._ffmpeg.stdin
        try:
            self._ffmpeg.stdin.write(frame.tobytes())
        except OSError as error:
            self._wait()
            raise UsageError(f"cannot write {self._path}: ffmpeg stopped early") from error

    def finish(self) -> bytes:
        """The film, marked as upslope's. The mark is no tag, which would pass into a user's own edit of it."""
        self._wait()
        film, mark = self._draft.read_bytes(), outputs.VIDEO_MARK.encode()
        if self._draft.suffix == ".mp4":
            return film + (8 + len(mark)).to_bytes(4, "big") + b"free" + mark  # a box that players skip
        return film[:-1] + b"\x21\xfe" + bytes([len(mark)]) + mark + b"\x00" + film[-1:]  # a comment, then the trailer

    def close(self) -> None:
        with contextlib.suppress(OSError), self._ffmpeg:
            self._ffmpeg.kill()
        self._folder.cleanup()

    def _wait(self) -> None:
        said = " ".join(self._ffmpeg.communicate()[1].decode(errors="replace").split())
        if said or self._ffmpeg.returncode:  # some versions report a failed write, and exit with 0
            cause = f"{said:.300}" or f"it ended with status {self._ffmpeg.returncode}; is the disk full?"
            raise UsageError(f"cannot write {self._path}, since ffmpeg failed in {self._draft.parents[1]}: {cause}")
