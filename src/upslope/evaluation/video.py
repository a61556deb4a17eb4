"""Filming an episode, with no display attached."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from upslope.envs.task import Task
from upslope.errors import UsageError, require
from upslope.evaluation.video_file import FORMATS, Encoder
from upslope.interfaces import Array
from upslope.storage import outputs

_MODES = ("rgb_array", "rgb_array_list")
_CHANNELS = (1, 3, 4)
_UNIT = 2.0  # a picture from 0 to 1 may overshoot, and one from 0 to 255 that is no brighter than this is black


def prepare(path: Path) -> None:
    """Check what can be checked, and steer renderers away from the screen before any is imported."""
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"a video is an .mp4 or a .gif, not {path.name}")
    outputs.claim(path, "video")
    require("imageio_ffmpeg", "a video", "video")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


class VideoEnvs:
    """Environments that write a frame of the first of them at each reset and step."""

    def __init__(self, task: Task, path: Path) -> None:
        self._envs, self._path, self._task = task.open_real(1), path, task
        self._encoder: Encoder | None = None
        self._white: int | None = None  # 1 or 255, once a frame that is not bytes has shown which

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
        if self._encoder is None:
            raise self._refusal("render() gave no frame")
        outputs.write(self._path, "video", self._encoder.finish())

    def close(self) -> None:
        if self._encoder:
            self._encoder.close()
        self._envs.close()

    def _refusal(self, cause: str) -> UsageError:
        return UsageError(f"{self._task.name} cannot be filmed: {cause}")

    def _shoot(self) -> None:
        for frame in map(self._rgb, self._frames()):
            if self._encoder is None:
                fps = 15 if self._task.source.atari else self._task.first.metadata.get("render_fps") or 30
                self._encoder = Encoder(self._path, frame.shape, fps)
            if frame.shape != self._encoder.shape:
                raise self._refusal(f"its frames change in shape, from {self._encoder.shape} to {frame.shape}")
            self._encoder.add(frame)

    def _frames(self) -> list[Array]:
        env = self._task.first
        if self._task.source.atari:  # it cannot render, so this is what the policy sees
            return [self._envs.obs[0].reshape(self._task.observation_space.shape)[-1].astype(np.uint8)]
        if env.render_mode not in _MODES:
            raise self._refusal("make it with render_mode='rgb_array'")
        try:
            given = env.render()
        except Exception as error:
            hint = " With no display, MuJoCo needs MUJOCO_GL=egl or osmesa." if "mujoco" in sys.modules else ""
            raise UsageError(f"{self._task.name} could not render: {error}.{hint}") from error
        given = given[0] if self._task.vector and given is not None else given
        try:
            pixels = np.asarray(given)
        except (ValueError, TypeError, RuntimeError) as error:
            raise self._refusal(f"render() must return an array of pixels: {error}") from error
        if pixels.dtype.kind not in "biuf":
            raise self._refusal(f"render() must return an array of pixels, not {given!r:.60}")
        several = env.render_mode == "rgb_array_list" or pixels.ndim == 4 or pixels.shape == (0,)
        if isinstance(given, list | tuple) and pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
            several = True  # grey ones
        return list(pixels) if several and pixels.ndim else [pixels]

    def _rgb(self, given: Array) -> Array:
        frame = given[..., None] if given.ndim == 2 else given
        if frame.ndim == 3 and frame.shape[2] not in _CHANNELS:
            frame = frame.transpose(1, 2, 0)
        if frame.ndim != 3 or frame.shape[2] not in _CHANNELS or not frame.size:
            raise self._refusal(f"a frame must have the shape (height, width, 3), not {given.shape}")
        frame = frame if frame.dtype == np.uint8 else self._bytes(frame.astype(np.float32))
        if frame.shape[2] == 4 and frame[..., 3].any():  # on white, as a plot is shown; all zeros are only padding
            alpha = frame[..., 3:] / np.float32(255)
            frame = np.rint(alpha * frame[..., :3] + (1 - alpha) * 255).astype(np.uint8)
        return frame.repeat(3, axis=2) if frame.shape[2] == 1 else frame[..., :3]

    def _bytes(self, frame: Array) -> Array:
        """One scale holds for the whole film, or a dark frame would flash."""
        low, high = float(frame.min()), float(frame.max())
        if self._white is None and high > 0:
            self._white = 1 if high <= _UNIT else 255
        white = self._white or 1
        if not (low >= -0.1 * white and high <= _UNIT * white):
            raise self._refusal(f"a frame's pixels run from {low:g} to {high:g}: return uint8, or floats from 0 to 1")
        return np.asarray(np.rint(frame * (255 / white)).clip(0, 255), np.uint8)
