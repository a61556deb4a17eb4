"""Metrics as TensorBoard events, under the tags that Stable-Baselines3 uses."""

from __future__ import annotations

import contextlib
import time
import uuid
from pathlib import Path

from upslope.interfaces import Metrics
from upslope.storage.container import write_atomically

_TAGS = {
    "episode_return": "rollout/ep_rew_mean",
    "episode_length": "rollout/ep_len_mean",
    "info/is_success": "rollout/success_rate",
    "eval_return": "eval/mean_reward",
    "eval_length": "eval/mean_ep_length",
    "eval_info/is_success": "eval/success_rate",
    "steps_per_second": "time/fps",
    "seconds": "time/time_elapsed",
    "entropy": "train/entropy_loss",
}
_FACTORS = {"entropy": -1, "value_loss": 2}  # so that the numbers compare with SB3's, too
_MARK = ".upslope-events"  # holds the ending of this run's event files, since other programs may write beside it


class Events:
    def __init__(self, folder: Path, tags: dict[str, str], resumed: bool) -> None:
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        ending = (folder / _MARK).read_text("ascii", "replace") if resumed and (folder / _MARK).exists() else ""
        if not (ending.isalnum() and len(ending) == 32):
            ending = uuid.uuid4().hex
            write_atomically(folder / _MARK, ending.encode())
        for earlier in folder.glob(f"events.out.tfevents.*.{ending}"):  # a resumed run writes its history again
            with contextlib.suppress(PermissionError):  # on Windows, while TensorBoard reads it
                earlier.unlink()
        self._writer = EventFileWriter(str(folder), flush_secs=5, filename_suffix=f".{ending}")
        self._tags = _TAGS | tags
        self._last: Metrics = {}

    def log(self, row: Metrics) -> None:
        from tensorboard.compat.proto import event_pb2

        written = self._last if self._last.get("steps") == row["steps"] else {"steps": 0}
        event = event_pb2.Event(wall_time=time.time(), step=int(row["steps"]))
        for name in row.keys() - written.keys():
            usual = name if "/" in name else f"time/{name}" if name.endswith("seconds") else f"train/{name}"
            event.summary.value.add(tag=self._tags.get(name, usual), simple_value=row[name] * _FACTORS.get(name, 1))
        self._writer.add_event(event)
        self._last = dict(row)

    def close(self) -> None:
        self._writer.close()
