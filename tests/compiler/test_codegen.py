import concurrent.futures
import ctypes
import os

import pytest

from upslope.compiler import codegen
from upslope.compiler.codegen import MachineCode

TEXT = "define i64 @reset() {\nret i64 1\n}\ndefine i64 @step() {\nret i64 42\n}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    path = codegen._path
    monkeypatch.setattr(codegen, "_path", lambda text: tmp_path / path(text).name)
    return tmp_path


def answer(text=TEXT):
    made = MachineCode(text)
    return made.cached, ctypes.CFUNCTYPE(ctypes.c_int64)(made.step)()


def test_code_is_compiled_once_for_each_text(folder):
    assert [answer(), answer(), answer(TEXT.replace("42", "7"))] == [(False, 42), (True, 42), (False, 7)]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-90], lambda data: data[:99] + bytes(len(data) - 99)]
)
def test_a_damaged_file_is_compiled_again(folder, damage):
    answer()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [answer(), answer()] == [(False, 42), (True, 42)]


def test_a_reader_never_sees_half_of_a_write(folder):
    path, binary = codegen._path(TEXT), bytes(300_000)
    codegen._save(path, binary)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: codegen._save(path, binary) or codegen._load(path), range(40))
        assert set(found) - ({None} if os.name == "nt" else set()) == {binary}  # Windows may deny a read meanwhile


def test_a_folder_that_cannot_be_written_costs_only_the_cache(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setattr(codegen, "_path", lambda text: folder / "file" / "code.bin")
    assert answer() == (False, 42)
