"""Filming an episode, with no display attached."""

from __future__ import annotations

import os
import sys
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from upslope.envs.task import Task
from upslope.errors import UsageError, require
from upslope.interfaces import Array
from upslope.storage import container

_FORMATS = {".mp4": {"codec": "libx264", "pix_fmt_out": "yuv420p"}, ".gif": {"codec": "gif", "pix_fmt_out": "rgb8"}}


def prepare(path: Path) -> None:
    """Check what can be checked, and steer renderers away from the screen before any is imported."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"a video is an .mp4 or a .gif, not {path.name}")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent} for the video")
    require("imageio_ffmpeg", "a video", "video")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


class VideoEnvs:
    """Environments that write a frame of the first of them at each reset and step."""

    def __init__(self, task: Task, path: Path) -> None:
        self._envs, self._path, self._task = task.open_real(1), path, task
        self._writer: Any = None
        # An absolute path cannot be taken for one of ffmpeg's flags or protocols.
        self._draft = path.absolute().with_name(f".{uuid.uuid4().hex}{path.suffix}")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, episodes: list[int]) -> None:
        self._envs.reset(episodes)
        self._shoot()

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        ended = self._envs.step(controls, rewards, outcomes)
        self._shoot()
        return ended

    def keep(self) -> None:
        """Only a whole film takes the place of an earlier one."""
        self._writer.close()
        try:
            container.replace(self._draft, self._path)
        except OSError as error:
            raise UsageError(f"cannot write {self._path}: {error.strerror}") from error

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._draft.unlink(missing_ok=True)
        self._envs.close()

    def _shoot(self) -> None:
        frame = np.ascontiguousarray(self._frame()[..., :3], np.uint8)
        if self._writer is None:
            import imageio_ffmpeg

            fps = 15 if self._task.source.atari else self._task.first.metadata.get("render_fps", 30)
            size, options = frame.shape[1::-1], _FORMATS[self._path.suffix.lower()]
            self._writer = imageio_ffmpeg.write_frames(
                str(self._draft), size, fps=fps, macro_block_size=2, ffmpeg_log_level="error", **options
            )
            self._writer.send(None)
        self._writer.send(frame)

    def _frame(self) -> Array:
        env = self._task.first
        if self._task.source.atari:  # it cannot render, so this is what the policy sees
            return np.dstack([self._envs.obs[0].reshape(self._task.observation_space.shape)[-1]] * 3)
        if env.render_mode != "rgb_array":
            raise UsageError(f"{self._task.name} cannot be filmed: make it with render_mode='rgb_array'")
        try:
            frame = env.render()
        except Exception as error:
            hint = " With no display, MuJoCo needs MUJOCO_GL=egl or osmesa." if "mujoco" in sys.modules else ""
            raise UsageError(f"{self._task.name} could not render: {error}.{hint}") from error
        return np.asarray(frame[0] if self._task.vector else frame)
