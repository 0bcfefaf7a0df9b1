"""Errors are told apart by their type, and one switch shows where they came from."""

import errno
import sqlite3

import pytest
from workspaces import command

from nemo2onnx.core.errors import TRACEBACK_VARIABLE, UserError, as_user_error, ended_out_of_memory, is_disk_full


@pytest.mark.parametrize(
    "name", ["MemoryError", "std::bad_alloc", "Cannot allocate memory", "database or disk is full"]
)
def test_a_files_name_is_never_taken_for_the_cause(name):
    missing = FileNotFoundError(errno.ENOENT, "No such file", name)
    assert str(as_user_error(missing)) == str(missing)
    assert as_user_error(refusal := UserError(f"There is no file {name}")) is refusal
    assert as_user_error(KeyError(name)) is None
    assert as_user_error(RuntimeError(f"Error opening '{name}': bad header")) is None
    assert not ended_out_of_memory(f"Traceback:\nFileNotFoundError: {missing}\n")


def test_a_full_database_and_another_process_without_memory_are_known():
    database = sqlite3.connect(":memory:")
    database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(sqlite3.OperationalError) as raised:
        database.execute("CREATE TABLE hashes (md5)")
    assert is_disk_full(raised.value)
    assert ended_out_of_memory("Traceback:\nnumpy._core._exceptions._ArrayMemoryError: Unable to allocate 2 PiB\n")
    assert ended_out_of_memory("terminate called after throwing an instance\n  what():  std::bad_alloc\n")


def test_one_switch_shows_the_traceback_in_commands_and_in_stages(fresh):
    for arguments in (["--traceback", "merge-lock", "a", "b", "c"], ["merge-lock", "a", "b", "c", "--traceback"]):
        first, *_, last = command(fresh.root, "nemo2onnx", *arguments, check=False).stdout.splitlines()
        assert first.startswith("Traceback")
        assert last.startswith("error: ")
    fresh.params.unlink()
    for switch in ("0", "1"):
        done = command(fresh.root, "python", "stages/check.py", "eou", check=False, **{TRACEBACK_VARIABLE: switch})
        assert ("Traceback" in done.stdout) == (switch == "1")
        assert done.stdout.splitlines()[-1].startswith("error: params.yaml is missing")
