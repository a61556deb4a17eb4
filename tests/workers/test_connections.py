"""What links ask of the system, on mocks. Nothing here starts Ray."""

import ntpath
import os
import subprocess
import sys
from pathlib import Path

import pytest

from upslope.workers.connections import ray as ray_link
from upslope.workers.connections.process import ProcessConnection


@pytest.mark.skipif(os.name != "posix", reason="process groups")
def test_a_process_that_was_waited_for_is_never_signalled(monkeypatch):
    link, signalled = ProcessConnection(), []
    link.kill()
    monkeypatch.setattr(os, "killpg", lambda *args: signalled.append(args))
    link.close()
    assert signalled == []


def test_on_windows_a_worker_is_out_of_reach_of_ctrl_c(monkeypatch):
    options = {}
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", lambda command, **given: options.update(given))
        patch.setattr(sys, "platform", "win32")
        ProcessConnection()
    assert options.get("creationflags") == 0x00000200  # CREATE_NEW_PROCESS_GROUP


def test_on_windows_ray_gets_the_private_home_and_the_users_token(monkeypatch, tmp_path):
    def no_rights(*args):
        raise OSError(1314, "A required privilege is not held by the client")

    pytest.importorskip("ray")
    Path(".ray").mkdir()
    Path(".ray/auth_token").write_text("made up")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(os, "symlink", no_rights)
    home = ray_link._private_home.__wrapped__()
    monkeypatch.setattr(ray_link, "_private_home", lambda: home)
    with ray_link.loopback_only():
        assert Path(ntpath.expanduser("~/ray_bootstrap_config.yaml")).exists()
        assert Path(ntpath.expanduser("~/.ray/auth_token")).read_text() == "made up"
    assert os.environ["USERPROFILE"] == str(tmp_path)
