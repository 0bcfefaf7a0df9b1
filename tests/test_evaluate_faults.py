"""`evaluate` on long, odd and damaged rows, with a worker that dies, and beside the user's own pages."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest
from curating import CLIPS, wait_for, write_rows

from nemo2onnx.api import Model
from nemo2onnx.cli import evaluate as cli
from nemo2onnx.core.errors import UserError
from nemo2onnx.pipeline.guards.workspace_lock import is_alive
from nemo2onnx.speech.audio import write_wav
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.nemo_manifest import Row
from nemo2onnx.tools.evaluate import speed
from nemo2onnx.tools.evaluate.hearing import SPEECH_FLOOR, SpeechEnd, transcribe_row
from nemo2onnx.tools.evaluate.measure import evaluate
from nemo2onnx.tools.evaluate.report import ELISION, differences, is_report
from nemo2onnx.tools.evaluate.results import ClipResult, Score, scores

OFFLINE, PROMPTED = "unified-offline-int8", "nemotron-1120ms-int8"


def line(name, **fields):
    return {"audio_filepath": str(CLIPS[name].path), "text": CLIPS[name].text} | fields


def result(expected, heard, language="auto"):
    return ClipResult.of(Clip("", np.zeros(0), expected, language), heard)


def test_a_long_row_takes_no_more_memory_than_a_short_one(demo, tmp_path):
    model, peaks = Model(demo.artifact("bundles", OFFLINE), 1), []
    speech = np.pad(CLIPS["02"].samples(), (0, 28 * 16000))
    for count in (2, 2, 12):
        write_wav(tmp_path / "a.wav", np.tile(speech, count))
        tracemalloc.start()
        heard = transcribe_row(model, Row(tmp_path / "a.wav", " ".join([CLIPS["02"].text] * count), 0, None, 1))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert heard.clips[0].errors == 0
    assert peaks[2] - peaks[1] < 4e6  # its samples alone are 20 MB more


def test_a_long_clip_is_shown_from_its_first_error():
    words = [f"w{number}" for number in range(20_000)]
    pairs = differences(result(" ".join(words), " ".join([*words[:9000], "x", *words[9003:]]), "de"))
    assert (pairs[0], pairs[1], pairs[-1], len(pairs)) == (ELISION, ("w8990", "w8990"), ELISION, 202)
    assert [expected for expected, heard in pairs if expected != heard] == ["w9000", "w9001", "w9002"]


@pytest.mark.parametrize("seed", range(10))
def test_the_end_of_speech_does_not_depend_on_the_packets(seed):
    rng, found = np.random.default_rng(seed), SpeechEnd()
    samples = np.float32(rng.normal(size=(50, 160)) * 10 ** rng.uniform(-6, 0, (50, 1)))
    for packet in np.split(samples.ravel(), np.sort(rng.integers(0, samples.size, 20))):
        found.accept(packet)
    power = np.square(samples).sum(axis=1)
    assert found.seconds == pytest.approx((np.flatnonzero(power >= power.max() * SPEECH_FLOOR)[-1] + 1) / 100)


def test_a_score_names_what_it_counts():
    english, chinese = result("good day", "good day"), result("今天天气好", "今天天气")
    assert [Score.of(clips).metric for clips in ([english], [chinese], [english, chinese])] == [
        "WER",
        "CER",
        "WER and CER",
    ]
    assert scores([result("a b", "a", "kok")])["all"].metric == "WER"  # Konkani is not Korean


@pytest.mark.parametrize("key, english, lacked", [(OFFLINE, "en", "de"), (PROMPTED, "en-US", "cy")])
def test_a_language_that_the_model_lacks_is_scored_apart(demo, key, english, lacked):
    spellings = {"02": "EN", "03": "eng", "04": "English", "de-00": lacked}
    rows = [Row(CLIPS[name].path, CLIPS[name].text, 0, None, 1, language) for name, language in spellings.items()]
    found = evaluate(demo.artifact("bundles", key), rows, "speech", 1)
    units = {label: score.units for label, score in found.summary.scores.items() if label != "all, auto"}
    assert units == {
        "all": sum(len(row.text.split()) for row in rows[:3]),
        f"{lacked}, not a language of the model": len(rows[3].text.split()),
    }
    assert (found.summary.scores["all"].errors, {clip.language for clip in found.clips}) == (0, {english, lacked})


def test_odd_and_damaged_rows_are_named_and_stay_out_of_the_total(demo, tmp_path, capsys):
    samples, odd_name = CLIPS["05"].samples(), os.fsdecode(b"caf\xe9.wav")
    write_wav(tmp_path / odd_name, samples[: len(samples) // 2])
    (tmp_path / "cut.wav").write_bytes((tmp_path / odd_name).read_bytes()[:30000])
    write_wav(unfinished := tmp_path / "unfinished.wav", samples)
    unfinished.write_bytes(unfinished.read_bytes()[:40] + bytes(4) + unfinished.read_bytes()[44:])
    lines = [
        line("02"),
        line("02", duration=1e-5),
        line("02", offset=1e18),
        line("02", audio_filepath="a\0b"),
        line("02", text="caf\udce9"),
        line("02", lang="no such tongue"),
        [],
        line("05", audio_filepath=odd_name, duration=len(samples) / 16000),
        line("05", audio_filepath="cut.wav"),
        line("05", audio_filepath="unfinished.wav", text=""),
        line("05", duration=1),
    ]
    manifest, report = write_rows(tmp_path / os.fsdecode(b"\xe9.jsonl"), lines), tmp_path / "r.html"
    with pytest.raises(SystemExit, match="6 left out, and 3 scored apart") as stop:
        cli.run(manifest, [demo.artifact("bundles", OFFLINE)], True, report, 1, None)
    said, page = capsys.readouterr(), report.read_text("utf-8")
    assert all(f"line {number}: " in text for number in range(2, 10) for text in (stop.value.code, page))
    assert all("line 10: " in text for text in (said.err, page))
    (found,) = (one["summary"] for one in json.loads(said.out.encode()).values())
    units = {label: score["units"] for label, score in found["scores"].items()}
    assert units == {"all": len(CLIPS["02"].text.split()), "damaged audio": 3 * len(CLIPS["05"].text.split())}
    assert 0 < found["real_time_factor_low"] <= found["real_time_factor"] <= found["real_time_factor_high"]


def test_a_report_replaces_only_an_unedited_report(demo, tmp_path, monkeypatch):
    manifest, report = write_rows(tmp_path / "m.jsonl", [line("02")]), tmp_path / "r.html"

    def run():
        cli.run(manifest, [demo.artifact("bundles", OFFLINE)], False, report, 1, None)

    monkeypatch.setattr(cli, "in_own_process", lambda function: function())
    run()
    run()
    page = report.read_text("utf-8")
    report.write_text("".join(row for row in page.splitlines(True) if "generator" not in row), "utf-8")
    assert is_report(report)  # as 0.2.1 wrote it
    for mine in ("<h1>mine</h1>", page.replace("</h1>", "</h1><p>My notes</p>")):
        report.write_text(mine, "utf-8")
        with pytest.raises(UserError, match="did not write it"):
            run()
        assert report.read_text("utf-8") == mine

    report.unlink()
    monkeypatch.setattr(cli, "in_own_process", lambda function: report.write_text("meanwhile") and function())
    with pytest.raises(SystemExit, match="did not write it"):
        run()
    assert report.read_text() == "meanwhile"


def test_a_killed_worker_gets_a_line_and_the_next_worker_ends_with_evaluate(demo, tmp_path):
    bundle, program = demo.artifact("bundles", OFFLINE), Path(sys.executable).parent / "nemo2onnx"

    def start(count):
        arguments = [program, "evaluate", write_rows(tmp_path / "m.jsonl", [line("05")] * count), bundle, bundle]
        return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def workers():
        return [child for child in psutil.Process(parent.pid).children() if "spawn_main" in " ".join(child.cmdline())]

    with start(1) as parent:
        wait_for(workers, parent)[0].kill()
        out, error = parent.communicate()
    assert (parent.returncode, out.count("WER, all"), error.count("\n")) == (1, 1, 1), error
    assert "was not evaluated. Its worker was killed" in error

    with start(50_000) as parent:
        wait_for(lambda: [worker for worker in workers() if worker.memory_info().rss > 90e6], parent)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
        assert parent.communicate(timeout=30) == ("", "")  # they hold its pipes for as long as they live
    psutil.wait_procs(family, timeout=0.5)
    assert not any(map(is_alive, family))


@pytest.mark.parametrize("free_bytes, loads", [(1e12, 2), (0, 6)])
def test_bundles_take_turns_whether_or_not_they_fit_in_memory_together(demo, monkeypatch, free_bytes, loads):
    turns, take_turn = [], speed.Contender.take_turn
    monkeypatch.setattr(speed.Contender, "take_turn", lambda self: turns.append(self) or take_turn(self))
    monkeypatch.setattr(speed, "free_bytes", lambda: free_bytes)
    bundles = {key: demo.artifact("bundles", key) for key in (OFFLINE, PROMPTED)}
    offline, streaming = speed.race(bundles, CLIPS["02"].samples(), threads=1, rounds=3).values()
    assert [hasattr(contender, "_crowd") for contender in turns] == [False, True, True, False, False, True]
    assert len(set(turns)) == loads
    assert (offline.rounds, offline.live_streams) == (3, None)
    assert streaming.real_time_factor_low < streaming.real_time_factor < streaming.real_time_factor_high
    assert streaming.live_streams_low <= streaming.live_streams <= streaming.live_streams_high
