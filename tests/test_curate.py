"""`nemo2onnx curate` from end to end, and the three things that take its output."""

import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import av.filter
import numpy as np
import pytest
import soundfile
import soxr
from curating import (
    CLIPS,
    bundles_of,
    contents,
    curate,
    numbered,
    options_for,
    record,
    rows_of,
    wait_for,
    write_rows,
)
from filelock import FileLock
from recordings import video, write
from workspaces import command

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json
from nemo2onnx.core.heavy_imports import import_nemo
from nemo2onnx.speech.audio import read_audio, write_wav
from nemo2onnx.speech.clips import read_clips
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.tools.curate import worker

PROVENANCE = {"dataset_source": "lab", "license": "CC0", "original_source_id": 7, "extra": {"tags": ["é", None]}}


@pytest.fixture(scope="module")
def corpus(demo, tmp_path_factory):
    """A curated manifest with one recording of each kind, and the transcripts of its first."""
    root = tmp_path_factory.mktemp("corpus")
    texts = record(root / "talk.wav", *numbered(2, 8))
    german = soxr.resample(read_audio(CLIPS["de-02"].path), 16000, 44100)
    soundfile.write(root / "stereo.flac", np.stack([german, german / 2], axis=1), 44100)
    record(root / "spanish.wav", "es-00")
    write_wav(root / "silence.wav", np.zeros(48000))
    (root / "noise.mp3").write_text("not audio")
    os.mkfifo(root / "pipe.wav")
    rows = [
        {"audio_filepath": "talk.wav", "audio_item_id": "../talk", "text": " ".join([*texts, "extra"]), "lang": "en"},
        {"audio_filepath": "stereo.flac", "sampling_rate": 44100, "text": None},
        {"audio_filepath": "spanish.wav", "source_lang": "de"},
        {"audio_filepath": "silence.wav"},
        {"audio_filepath": "gone.wav"},
        {"audio_filepath": "noise.mp3"},
        {"audio_filepath": "pipe.wav"},
        {"audio_filepath": str(root / "talk.wav")},
        {"audio_filepath": "talk.wav", "offset": 1, "_skipme": "no consent"},
    ]
    write_rows(root / "in.jsonl", [row | PROVENANCE for row in rows])
    done = command(root, "nemo2onnx", "curate", "in.jsonl", "made", *options_for(demo))
    assert "3 missing or unreadable" in done.stdout
    return (root / "made").rename(root / "out"), texts


def test_every_recording_keeps_a_row_with_its_reason_and_its_fields(corpus):
    out, texts = corpus
    rows = rows_of(out)
    reasons = ["language_mismatch", "vad_empty", "missing_file", *["unreadable"] * 2, "duplicate", "already_rejected"]
    assert [row["_skipme"] for row in rows] == [""] * 9 + reasons
    assert all(PROVENANCE.items() <= row.items() for row in rows)
    assert rows_of(out, "kept.jsonl") == rows[:9]

    talk, german, spanish = rows[:8], rows[8], rows[9]
    assert [row["text"] for row in talk] == texts
    assert {(row["audio_item_id"], row["model_labelled"], row["lang"]) for row in talk} == {("../talk", True, "en")}
    assert {row["given_wer_pct"] for row in talk} == {round(100 / len(talk[0]["given_text"].split()), 2)}
    assert (german["text"], german["lang"]) == (CLIPS["de-02"].text, "de-DE")
    assert (german["best_prediction_source"], german["original_fields"]) == ("fallback", {"sampling_rate": 44100})
    assert (spanish["text"], spanish["fallback_model_prediction"]) == ("", CLIPS["es-00"].text)
    assert spanish["primary_model_prediction"]
    for row in rows[:10]:
        saved = read_audio(out / row["audio_filepath"])
        original = read_audio(out.parent / row["original_file"])[16 * row["start_ms"] : 16 * row["end_ms"]]
        assert len(saved) == round(row["duration"] * 16000)
        assert np.corrcoef(saved, original)[0, 1] > 0.95


def test_the_summary_accounts_for_every_hour(corpus):
    rows, summary = rows_of(corpus[0]), read_json(corpus[0] / "summary.json")
    kept, rejected = summary["kept"], summary["rejected"]
    assert (summary["recordings"], kept["rows"], rejected["rows"]) == (9, 9, 7)
    assert kept["by_language"]["de"] == {"rows": 1, "hours": round(rows[8]["duration"] / 3600, 6)}
    assert list(rejected["by_reason"]["language_mismatch"]["by_language"]) == ["es"]
    assert rejected["by_reason"]["vad_empty"]["hours"] == round(3 / 3600, 6)
    names = ("talk.wav", "stereo.flac", "spanish.wav", "silence.wav")
    hours = pytest.approx(sum(soundfile.info(corpus[0].parent / name).duration for name in names) / 3600, abs=2e-6)
    assert summary["audio_hours"] == hours
    assert kept["hours"] + rejected["hours"] + summary["hours_between_segments"] == hours


def test_evaluate_skips_the_rejected_rows_and_calls_its_figure_agreement(demo, corpus, tmp_path):
    manifest, bundle = corpus[0] / "manifest.jsonl", bundles_of(demo)[0]
    text = command(tmp_path, "nemo2onnx", "evaluate", manifest, bundle, "--report", "r.html").stdout
    words = len(" ".join(corpus[1]).split())
    assert "agreement, all " in text
    assert "agreement, de, not a language of the model" in text
    assert f"against model labels, 0 of {words}" in text
    assert "100.0% agreement" in text
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "not accuracy" in page
    assert "Error rate" not in page


@pytest.mark.slow
def test_the_pipeline_calibrates_on_it_and_does_not_call_it_truth(sandbox, corpus):
    sandbox.configure(f"speech.source='{corpus[0] / 'manifest.jsonl'}'")
    key = "unified-offline-int8"
    sandbox.make(key, start="speech", stop="parity")
    sandbox.stage("evaluate", key)
    sandbox.stage("report", "")
    clips = read_clips(sandbox.artifact("speech", "unified", "calibration"))
    assert {clip.text for clip in clips if clip.model_labelled} == {clip.text for clip in clips} - {""}
    assert {clip.text for clip in clips} < {row["text"] for row in rows_of(corpus[0])}
    assert read_json(sandbox.artifact("evaluation", f"{key}.json"))["scores"]["all"]["measures"] == "agreement"
    assert "not accuracy" in sandbox.artifact("report.html").read_text("utf-8")
    assert "agreement" in sandbox.artifact("builds.csv").read_text()
    assert any(
        "model-labelled words" in path.read_text() for path in sandbox.artifact("plans", "unified-int8").iterdir()
    )


@pytest.mark.parametrize("use_lhotse, name", [(True, "manifest.jsonl"), (False, "kept.jsonl")])
def test_nemos_training_loaders_give_the_kept_rows(demo, corpus, use_lhotse, name):
    import_nemo()
    from nemo.collections.asr.models import ASRModel
    from omegaconf import OmegaConf

    model = ASRModel.restore_from(str(demo.nemo_file("eou")), map_location="cpu")
    settings = {"manifest_filepath": str(corpus[0] / name), "sample_rate": 16000, "use_lhotse": use_lhotse}
    model.setup_training_data(
        OmegaConf.create(settings | {"batch_size": 4, "shuffle": False, "num_workers": 0, "force_finite": True})
    )
    loaded = {}
    for audio, lengths, tokens, counts in model.train_dataloader():
        for samples, length, ids, count in zip(audio, lengths, tokens, counts, strict=True):
            loaded[tuple(ids[:count].tolist())] = samples[:length].numpy()
    kept = {tuple(model.tokenizer.text_to_ids(row["text"])): row for row in rows_of(corpus[0], "kept.jsonl")}
    assert loaded.keys() == kept.keys()
    for ids, row in kept.items():
        assert np.corrcoef(loaded[ids], read_audio(corpus[0] / row["audio_filepath"]))[0, 1] > 0.98


def test_a_killed_run_resumes_within_a_recording_and_gives_the_same_files(demo, tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    record(source / "a.wav", "02", "03")
    record(source / "b.wav", *numbered(4, 24))
    program = Path(sys.executable).parent / "nemo2onnx"
    with subprocess.Popen([program, "curate", source, out, *options_for(demo), "--threads=2"]) as process:
        wait_for(lambda: list(out.glob("audio/*/*-b/000004.opus")), process)
        process.kill()
    assert not (out / "manifest.jsonl").exists()
    (log,) = out.glob("audio/*/*-b/*.jsonl")
    log.write_bytes(log.read_bytes() + b'{"torn')
    done = [*out.glob("audio/*/*-a/*"), *out.glob("audio/*/*-b/00000[012].opus")]
    times = [path.stat().st_mtime_ns for path in done]
    assert len(curate(demo, source, out)) == 26
    assert [path.stat().st_mtime_ns for path in done] == times
    curate(demo, source, tmp_path / "unbroken")
    assert contents(out) == contents(tmp_path / "unbroken")


@pytest.mark.slow
def test_a_second_run_does_only_what_changed_and_loses_nothing(demo, tmp_path, capsys):
    out, names = tmp_path / "out", ("same", "changed", "removed", "damaged", "late", "cleared")
    for name in ("same", "changed", "removed", "cleared"):
        record(tmp_path / f"{name}.wav", "02", "03")
    (tmp_path / "damaged.wav").touch()
    manifest = write_rows(tmp_path / "m.jsonl", [{"audio_filepath": f"{name}.wav"} for name in names])
    curate(demo, manifest, out)
    for name in ("changed", "damaged", "late"):
        record(tmp_path / f"{name}.wav", "04")
    (tmp_path / "removed.wav").unlink()
    next(out.glob("audio/*/*-cleared/000000.opus")).unlink()
    write_rows(manifest, [{"audio_filepath": f"{name}.wav", "license": "CC0"} for name in names])
    rows = curate(demo, manifest, out)
    assert "Worked on 4 of 6" in capsys.readouterr().out
    expected = ("02", "03", "04", "02", "03", "04", "04", "02", "03")
    assert [(row["text"], row["license"]) for row in rows] == [(CLIPS[name].text, "CC0") for name in expected]
    assert {out / row["audio_filepath"] for row in rows} == set(out.glob("audio/*/*/*.opus"))
    assert len(list(out.glob("replaced/*-changed.1/*.opus"))) == 2


def test_a_folder_is_walked_in_order_whatever_its_names_and_never_into_the_output(demo, tmp_path, capsys):
    names = ["a/take.WAV", "b/take.wav", os.fsdecode(b"caf\xe9 $(x)\n.wav")]
    texts = [record(tmp_path / name, clip)[0] for name, clip in zip(names, numbered(2, 3), strict=True)]
    (tmp_path / "a" / "._take.wav").touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "notes.txt").touch()
    for _ in range(2):
        rows = curate(demo, tmp_path, tmp_path / "out", language="en_GB")
        assert [(row["audio_item_id"], row["text"]) for row in rows] == list(zip(names, texts, strict=True))
    assert {row["lang"] for row in rows} == {"en-GB"}
    assert "not taken for recordings: 1 .txt" in capsys.readouterr().err


def test_spans_of_one_file_are_curated_apart_and_timed_from_its_start(demo, tmp_path):
    texts = record(tmp_path / "a.wav", "02", "03")
    middle = len(read_audio(CLIPS["02"].path)) / 16000 + 1
    rows = [{"audio_filepath": "a.wav", "duration": middle}, {"audio_filepath": "a.wav", "offset": middle}]
    first, second = curate(demo, write_rows(tmp_path / "m.jsonl", rows), tmp_path / "out")
    assert [first["text"], second["text"]] == texts
    assert second["start_ms"] / 1000 == pytest.approx(middle + 1.2, abs=0.1)
    assert ("offset" in second, second["original_fields"]) == (False, {"offset": middle})


def test_a_declared_language_is_written_as_the_bundles_take_it(demo, tmp_path):
    declared = {"de-00": "de-AT", "de-01": "deu", "es-00": "ES_es"}
    rows = [{"audio_filepath": str(CLIPS[name].path), "lang": language} for name, language in declared.items()]
    made = curate(demo, write_rows(tmp_path / "m.jsonl", rows), tmp_path / "out")
    assert [(row["lang"], row["_skipme"]) for row in made] == [("de", ""), ("de", ""), ("es-ES", "")]
    assert made[0]["original_fields"] == {"lang": "de-AT"}


def test_a_segment_too_short_to_doubt_is_heard_in_the_declared_language(demo, tmp_path):
    record(tmp_path / "in" / "a.wav", "es-00")
    (row,) = curate(demo, tmp_path / "in", tmp_path / "out", "language.min_seconds=30", language="de")
    assert (row["lang"], row["detected_lang"]) == ("de", "es-ES")
    assert row["fallback_model_prediction"] != CLIPS["es-00"].text


def test_the_speech_before_a_damaged_place_is_kept(demo, tmp_path):
    texts = record(tmp_path / "in" / "a.wav", "02", "03")
    samples = np.concatenate([read_audio(tmp_path / "in" / "a.wav"), np.full(16000, np.nan)])
    soundfile.write(tmp_path / "in" / "a.wav", samples, 16000, "FLOAT")
    for _ in range(2):
        rows = curate(demo, tmp_path / "in", tmp_path / "out")
        assert [(row["text"], row["_skipme"]) for row in rows] == [(texts[0], ""), (texts[1], ""), ("", "unreadable")]


def test_an_odd_line_is_named_and_the_others_are_done(demo, tmp_path, capsys):
    odd = {
        'line 1 has the same "audio_item_id"': {"audio_filepath": "b.wav", "audio_item_id": "x"},
        "a string or a whole number": {"audio_filepath": "b.wav", "audio_item_id": ["x"]},
        "not a language": {"audio_filepath": "b.wav", "lang": "en,de"},
        'no "audio_filepath"': {"path": "b.wav"},
        "a number of seconds": {"audio_filepath": "b.wav", "offset": 1e18},
    }
    first = {"audio_filepath": str(CLIPS["02"].path), "audio_item_id": "x", "lang": "English"}
    names = [{"audio_filepath": name} for name in ("a\0b/c", "\ud800/d", "x" * 5000, str(CLIPS["03"].path))]
    with pytest.raises(UserError, match="left out: 5"):
        curate(demo, write_rows(tmp_path / "m.jsonl", [first, *odd.values(), *names]), tmp_path / "out")
    warnings = capsys.readouterr().err.splitlines()
    assert all(f"line {n + 2}: " in warnings[n] and message in warnings[n] for n, message in enumerate(odd))
    said = [row["_skipme"] or row["text"] for row in rows_of(tmp_path / "out")]
    assert said == [CLIPS["02"].text, *["bad_row"] * 5, *["missing_file"] * 3, CLIPS["03"].text]
    with pytest.raises(UserError, match="No line of"):
        curate(demo, write_rows(tmp_path / "m.jsonl", list(odd.values())[1:]), tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_it_hears_what_a_player_would_and_reports_damage(demo, tmp_path, capsys):
    one, other = (np.pad(CLIPS[name].samples(), (0, 80000))[:80000] for name in ("02", "03"))
    video(tmp_path / "film.mkv", 9, [{0: one}, {3: other}], default=1)
    write(tmp_path / "call.wav", [one, other])
    write(tmp_path / "opposed.wav", [one, -one])
    whole = write(tmp_path / "hurt.mp3", np.concatenate([one, other])).read_bytes()
    middle = len(whole) * 2 // 5
    (tmp_path / "hurt.mp3").write_bytes(whole[:middle] + bytes(1000) + whole[middle + 1000 :])
    lines = [{"audio_filepath": name} for name in ("film.mkv", "opposed.wav", "hurt.mp3")]
    lines += [{"audio_filepath": "call.wav", "channel_selector": 0}, {"audio_filepath": "call.wav", "channel": 1}]
    manifest = write_rows(tmp_path / "m.jsonl", lines)
    for _ in range(2):
        rows = curate(demo, manifest, tmp_path / "out")
        assert "warning: hurt.mp3 has a damaged packet" in capsys.readouterr().err
    assert [row["text"] for row in rows] == [CLIPS[name].text for name in ("03", "02", "02", "03", "02", "03")]
    assert rows[0]["start_ms"] == pytest.approx(3100, abs=300)
    assert "damaged packet" in rows[3]["additional_notes"]["audio"]
    assert (rows[5]["audio_item_id"], rows[5]["original_fields"]) == ("call.wav#channel=1", {"channel": 1})
    assert all(len(row.samples()) for row in read_manifest(tmp_path / "out" / "kept.jsonl"))
    assert read_json(tmp_path / "out" / "summary.json")["recordings_with_faults"] == 1


def test_nothing_of_the_users_is_overwritten_and_no_recipes_are_mixed(demo, corpus, tmp_path):
    out, source = shutil.copytree(corpus[0], tmp_path / "out"), corpus[0].parent / "in.jsonl"
    write_rows(out / "kept.jsonl", [{"text": "corrected"}])
    before = contents(out)

    def refused(message, *arguments, **options):
        with pytest.raises(UserError, match=message):
            curate(demo, *arguments, **options)

    refused("kept.jsonl was edited", source, out)
    refused("other settings for: opus", source, out, "opus.kilobits=64")
    refused("primary bundle, fallback bundle", source, out, bundles=bundles_of(demo)[::-1])
    refused("--bundle twice", source, out, bundles=bundles_of(demo)[:1])
    refused("which curate writes to", out / "manifest.jsonl", out)
    refused("neither empty nor", source, tmp_path)
    with FileLock(out / ".lock"):
        refused("Another curate", source, out)
    assert contents(out) == before


def test_a_closed_subfolder_gets_a_row_and_stops_nothing(demo, tmp_path):
    (text,) = record(tmp_path / "in" / "take.wav", "02")
    for name, mode in (("lost+found", 0), ("names-only", 0o400)):
        record(tmp_path / "in" / name / "a.wav", "03")
        (tmp_path / "in" / name).chmod(mode)
    as_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    command(tmp_path, *as_user, "nemo2onnx", "curate", "in", "out", *options_for(demo))
    found = [(row["audio_item_id"], row["_skipme"] or row["text"]) for row in rows_of(tmp_path / "out")]
    assert found == [("lost+found", "unreadable"), ("names-only", "unreadable"), ("take.wav", text)]


def test_codecs_do_not_pile_up_though_python_never_collects_them(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "COLLECT_EVERY", 8)
    for name in numbered(2, 4):
        record(tmp_path / "in" / f"{name}.wav", name, name)
    gc.disable()
    try:
        assert len(curate(demo, tmp_path / "in", tmp_path / "out")) == 8
        assert sum(type(one) is av.filter.Graph for one in gc.get_objects()) < 16  # of 20
    finally:
        gc.enable()


def test_it_needs_neither_torch_nor_ray_and_names_a_missing_extra(demo, tmp_path):
    record(tmp_path / "in" / "a.wav", "02")
    script = """
import json, sys
from nemo2onnx.cli.main import main
sys.modules.update(dict.fromkeys(json.loads(sys.argv.pop())))
main()
"""

    def without(modules, *options):
        arguments = ["curate", "in", "out", *options_for(demo), *options, json.dumps(modules)]
        return command(tmp_path, sys.executable, "-c", script, *arguments, check=False).stdout

    assert "pip install 'nemo2onnx[curate]'" in without(["silero_vad"])
    assert "pip install 'nemo2onnx[ray]'" in without(["ray"], "--ray")
    assert "Worked on 1 of 1" in without(["torch", "nemo", "ray", "dvc"])
