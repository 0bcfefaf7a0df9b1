"""The output of `curate` names none of the user's folders, and one that 0.2.1 made resumes whole."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from curating import CLIPS, contents, curate, record, rows_of, write_rows

from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.tools.curate.claim import recorded_settings
from nemo2onnx.tools.curate.folder_names import shareable_fields

RELEASED = Path(__file__).parent / "released"
# Where 0.2.1 made the folder, with `--language eng` and the released archive as both bundles.
MADE_IN = "/tmp/home-of-alice"


def naming(folder, out):
    return [name for name, data in contents(out).items() if folder.encode() in data or folder in str(name)]


def test_no_file_of_the_output_names_a_folder_of_the_users_and_it_works_after_a_move(demo, tmp_path):
    home = tmp_path / "private"
    texts = record(home / "rec" / "sub" / "a.wav", "02") + record(home / "private-too" / "a.wav", "03")
    (home / "rec" / "bad.wav").write_text("not audio")
    (home / "rec" / "cut.wav").write_bytes((home / "private-too" / "a.wav").read_bytes()[:-40000])
    (home / "said.txt").write_text(texts[0])
    lines = [
        {"audio_filename": str(home / "rec" / "sub" / "a.wav"), "text_filepath": str(home / "said.txt")},
        {"audio_filepath": str(home / "private-too" / "a.wav"), "notes": {"from": [str(home / "said.txt")]}},
        {"audio_filepath": "cut.wav", "audio_item_id": str(home / "rec" / "cut.wav")},
        *({"audio_filepath": str(home / "rec" / name)} for name in ("sub/a.wav", "bad.wav", "gone.wav")),
        {"audio_filepath": "cut.wav", "text_filepath": str(home / "gone.txt")},
    ]
    with pytest.raises(UserError, match="left out: 1"):
        curate(demo, write_rows(home / "rec" / "m.jsonl", lines), home / "out")
    assert naming("private", home / "out") == []

    out = (home / "out").rename(tmp_path / "shared")
    rows = rows_of(out)
    assert [row["_skipme"] for row in rows] == ["", "", "", "duplicate", "unreadable", "missing_file", "bad_row"]
    assert (rows[0]["original_file"], rows[0]["given_wer_pct"], rows[1]["original_line"]) == ("sub/a.wav", 0, 2)
    assert not {"audio_filename", "text_filepath"} & rows[0].keys()  # NeMo would prefer the first to the segment
    kept = read_manifest(out / "manifest.jsonl")
    assert [(row.text, len(row.samples())) for row in kept[:2]] == [
        (text, round(row["duration"] * 16000)) for text, row in zip(texts, rows, strict=False)
    ]
    with pytest.raises(UserError, match="left out: 1"):
        curate(demo, home / "rec" / "m.jsonl", out)
    assert rows_of(out) == rows


def test_only_paths_are_taken_out_of_copied_fields():
    fields = {"rttm_filepath": "/data/set/a.rttm", "page": "/wiki/Speech", "ipa": "/kat/", "file": "C:\\Ann\\a.wav"}
    shared = shareable_fields(fields, Path("/data"))
    assert shared | {"file": shared["file"][8:]} == fields | {"rttm_filepath": "set/a.rttm", "file": "/a.wav"}


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_folder_of_0_2_1_resumes_whole_under_its_recorded_settings(tmp_path, capsys, has_moved):
    with tarfile.open(RELEASED / "curated-0.2.1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    source, out = tmp_path / "source", tmp_path / "out"
    for path in () if has_moved else (out / "curation.json", *out.rglob("origin.json")):
        path.write_text(path.read_text().replace(f"{MADE_IN}/source", str(source)))
    for name in ("02", "03", "04", "07"):  # two more of its recordings have gone since
        shutil.copy(CLIPS[name].path, source)
    with (source / "in.jsonl").open("a") as manifest:
        print(json.dumps({"audio_filepath": "07.flac"}), file=manifest)
    before, segments = rows_of(out, "kept.jsonl"), {path: path.stat().st_mtime_ns for path in out.rglob("*.opus")}

    for worked_on in (2, 1):  # the new recording, and each time the unreadable one
        curate(None, source / "in.jsonl", out, language="eng", bundles=[RELEASED / "archive-0.2.1.tar.bz2"] * 2)
        said = capsys.readouterr()
        assert f"Worked on {worked_on} of 8" in said.out
        assert "goes on under its recorded settings" in said.err
    *kept, new = rows_of(out, "kept.jsonl")
    for field in ("audio_filepath", "duration", "text", "start_ms", "license"):
        assert [row.get(field) for row in kept] == [row.get(field) for row in before]
    assert new["text"] == CLIPS["07"].text
    assert all(path.stat().st_mtime_ns == time for path, time in segments.items())
    assert recorded_settings(out).choice.max_disagreement_pct is None
    assert naming("alice", out) == naming(tmp_path.name, out) == []


def test_a_path_of_another_machine_is_known_by_its_form():
    given = {"source": "/home/alice/gone/my talk.wav", "url": "file:///home/alice/x.wav", "note": "/a/ as in father"}
    shared = shareable_fields(given, Path("/data"))
    assert [value.partition("/")[2] for value in shared.values()] == ["my talk.wav", "x.wav", "a/ as in father"]
    assert "alice" not in str(shared)
