"""A second run into the same output: nothing is lost, redone, or taken for another recording's."""

import json
import os
import shutil

import numpy as np
import pytest
import soundfile
from curating import CLIPS, contents, curate, record, rows_of, write_rows

from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.audio import read_audio
from nemo2onnx.tools.curate import worker

A, B, C = (CLIPS[name].text for name in ("02", "03", "04"))


@pytest.fixture
def first(demo, tmp_path):
    """A folder of two recordings, and its output."""
    record(tmp_path / "day1" / "a" / "1.wav", "02")
    record(tmp_path / "day1" / "a.wav", "03")
    assert said(curate(demo, tmp_path / "day1", tmp_path / "out")) == [A, B]
    return tmp_path / "day1", tmp_path / "out"


def said(rows):
    return [row["_skipme"] or row["text"] for row in rows]


def listing(path, *names):
    return write_rows(path, [{"audio_filepath": name} for name in names])


@pytest.mark.parametrize("name", ["a.wav", "other.wav"])
@pytest.mark.parametrize("first_is_gone", [False, True])
def test_a_second_source_is_refused(demo, first, tmp_path, name, first_is_gone):
    (day1, out), day2 = first, tmp_path / "day2"
    record(day2 / name, "04")
    if first_is_gone:
        shutil.rmtree(day1)
    before = contents(out)
    for source in (day2, listing(day2 / "m.jsonl", name, "a/1.wav")):
        with pytest.raises(UserError, match=r"holds recordings from .*day1 that .*day2.* lacks"):
            curate(demo, source, out)
    assert contents(out) == before


def test_another_card_at_the_same_path_is_refused_and_so_is_a_part_of_the_source(demo, first):
    day1, out = first
    before = contents(out)
    with pytest.raises(UserError, match="lacks"):
        curate(demo, listing(day1 / "m.jsonl", "a.wav"), out)
    shutil.rmtree(day1)
    record(day1 / "a.wav", "04")
    with pytest.raises(UserError, match="no longer has any of the recordings"):
        curate(demo, day1, out)
    assert contents(out) == before


def test_a_source_that_is_copied_moved_or_extended_resumes(demo, first, tmp_path, capsys):
    day1, out = first
    copy = shutil.copytree(day1, tmp_path / os.fsdecode(b"copi\xe9"), copy_function=shutil.copyfile)
    record(copy / "b.wav", "04")
    assert said(curate(demo, copy, out)) == [A, B, C]
    assert "Worked on 1 of 3" in capsys.readouterr().out
    moved = copy.rename(tmp_path / "moved")
    (moved / "a.wav").unlink()
    for _ in range(2):
        rows = curate(demo, moved, out)
        assert said(rows) == [A, B, C]
        assert "Worked on 0 of 3" in capsys.readouterr().out
    assert rows[0]["original_file"] == "a/1.wav"


def test_a_file_removed_from_a_folder_keeps_its_rows_and_a_renamed_one_is_not_doubled(demo, first):
    day1, out = first
    before = rows_of(out)
    shutil.rmtree(day1 / "a")
    assert curate(demo, day1, out) == before
    (day1 / "a.wav").rename(day1 / "b.wav")
    assert said(curate(demo, day1, out)) == [A, "duplicate", B]


def test_a_line_taken_out_of_the_manifest_is_left_out_until_it_returns(demo, first, capsys):
    day1, out = first
    curate(demo, listing(day1 / "m.jsonl", "a/1.wav", "a.wav"), out)
    assert said(curate(demo, listing(day1 / "m.jsonl", "a.wav"), out)) == [B]
    assert "1 curated earlier are no longer listed" in capsys.readouterr().err
    assert said(curate(demo, listing(day1 / "m.jsonl", "a/1.wav", "a.wav"), out)) == [A, B]
    assert "Worked on 0 of 2" in capsys.readouterr().out


def test_a_missing_file_has_only_its_own_rows(demo, first):
    day1, out = first
    other, line = {"audio_filepath": "a/1.wav"}, {"audio_filepath": "a.wav", "audio_item_id": "a.wav"}
    curate(demo, write_rows(day1 / "m.jsonl", [other, line]), out)
    (day1 / "a.wav").unlink()
    for change in ({"audio_filepath": "b/a.wav"}, {"offset": 1}, {"lang": "de"}, {"text": "hello"}, {}):
        rows = curate(demo, write_rows(day1 / "m.jsonl", [other, line | change]), out)
        assert said(rows) == [A, "missing_file" if change else B]


def test_an_unreadable_file_that_is_deleted_is_missing(demo, tmp_path):
    record(tmp_path / "half.wav", "02")
    samples = np.concatenate([read_audio(tmp_path / "half.wav"), np.full(16000, np.nan)])
    soundfile.write(tmp_path / "half.wav", samples, 16000, "FLOAT")
    (tmp_path / "bad.wav").write_text("not audio")
    manifest = listing(tmp_path / "m.jsonl", "bad.wav", "half.wav")
    assert said(curate(demo, manifest, tmp_path / "out")) == ["unreadable", A, "unreadable"]
    for name in ("bad.wav", "half.wav"):
        (tmp_path / name).unlink()
    assert said(curate(demo, manifest, tmp_path / "out")) == ["missing_file", A, "missing_file"]


@pytest.mark.parametrize("damage", [b'{"torn\n\xff\n', b"[]\n[]\n"])
def test_a_damaged_record_is_redone_or_named(demo, first, capsys, damage):
    day1, out = first
    before = rows_of(out)
    for name in ("outcome.json", "origin.json", "rows.jsonl"):
        capsys.readouterr()
        next(out.glob(f"audio/*/*-a/{name}")).write_bytes(damage)
        assert curate(demo, day1, out) == before
        assert "Worked on 1 of 2" in capsys.readouterr().out
    (out / "summary.json").write_bytes(damage)
    with pytest.raises(UserError, match=r"Rename either if you edited it\. Then delete summary\.json"):
        curate(demo, day1, out)
    (out / "summary.json").unlink()
    assert curate(demo, day1, out) == before
    (out / "curation.json").write_bytes(damage)
    with pytest.raises(UserError, match=r"curation\.json is damaged\. Restore it"):
        curate(demo, day1, out)


def test_an_edit_made_during_the_run_is_not_overwritten(demo, first, monkeypatch):
    (day1, out), write_opus = first, worker.write_opus

    def edit_meanwhile(*arguments):
        write_rows(out / "kept.jsonl", [{"text": "corrected"}])
        write_opus(*arguments)

    monkeypatch.setattr(worker, "write_opus", edit_meanwhile)
    record(day1 / "b.wav", "04")
    with pytest.raises(UserError, match=r"kept\.jsonl was edited"):
        curate(demo, day1, out)
    assert json.loads((out / "kept.jsonl").rename(out / "mine.jsonl").read_text()) == {"text": "corrected"}
    assert said(curate(demo, day1, out)) == [A, B, C]


def test_what_the_user_put_or_changed_in_the_output_survives(demo, first, tmp_path):
    day1, out = first
    (folder,) = out.glob("audio/*/*-a")
    (out / "summary.json").unlink()
    places = [folder / "mine.opus", folder / "rows.jsonl", out / "kept.jsonl", out / "manifest.jsonl.part"]
    for number, path in enumerate(places):
        path.write_text(f"mine {number}")
    assert said(curate(demo, day1, out)) == [A, B]
    assert {f"mine {number}".encode() for number in range(len(places))} <= set(contents(out).values())

    segments = {data for name, data in contents(out).items() if name.suffix == ".opus"}
    assert said(curate(demo, day1, out, language="de")) == ["language_mismatch"] * 2
    assert segments == {data for name, data in contents(out / "replaced").items() if name.suffix == ".opus"}

    for name in ("curation.json", ".lock"):
        (other := tmp_path / f"with {name}").mkdir()
        (other / name).write_text("{}")
        with pytest.raises(UserError, match=r"[Cc]hoose another"):
            curate(demo, day1, other)
        assert list(contents(other).values()) == [b"{}"]


def test_a_recording_under_way_is_redone_from_where_the_decoder_now_cuts_it_otherwise(demo, tmp_path):
    texts = record(tmp_path / "in" / "a.wav", "02", "03", "04", "05")
    rows = curate(demo, tmp_path / "in", tmp_path / "out")
    (log,) = tmp_path.glob("out/audio/*/*/rows.jsonl")
    log.with_name("outcome.json").unlink()
    logged = rows_of(log.parent, log.name)
    write_rows(log, [logged[0], logged[1] | {"end_ms": logged[2]["end_ms"], "text": " ".join(texts[1:3])}, logged[2]])
    assert curate(demo, tmp_path / "in", tmp_path / "out") == rows
