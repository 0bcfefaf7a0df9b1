import json
from html.parser import HTMLParser

import numpy as np
import pytest
from workspaces import Sandbox, command

from nemo2onnx.cli.table import build_table
from nemo2onnx.core.files import read_json, write_json
from nemo2onnx.speech.audio import read_audio, write_wav
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED, non_english_rows
from nemo2onnx.speech.words import word_errors, words
from nemo2onnx.tools.evaluate.results import ClipResult, Score, Speed

ROWS = {row.path.stem: row for row in read_manifest(SHIPPED / "manifest.jsonl")}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "language, expected, heard, errors, units",
    [
        ("en-US", "Mister Smith won't pay twenty dollars", "Mr. Smith will not pay $20.", 0, 6),
        ("de", "Er ging um die Ecke.", "er ging die ecke", 1, 5),
        ("hi-IN", "किताब पानी", "कताब पानी", 1, 2),
        ("ja", "今日は 晴れです。", "今日は雨です", 2, 7),
        ("ko", "안녕 하세요", "안녕하세요", 0, 5),
        ("lo", "ສະບາຍດີ", "ສະບາຍ", 2, 7),
        ("auto", "Привет, мир", "привет мир", 0, 2),
    ],
)
def test_transcripts_are_normalised_by_language(language, expected, heard, errors, units):
    assert (word_errors(expected, heard, language), len(words(expected, language))) == (errors, units)


def test_the_interval_covers_the_true_rate_and_is_never_a_point():
    def score(errors):
        common = {"name": "", "language": "en", "prompt": None, "expected": "", "heard": "", "units": 20}
        return Score.of([ClipResult(errors=count, **common) for count in errors])

    rng = np.random.default_rng(0)
    scores = [score(rng.binomial(20, rng.beta(1, 9, 50)).tolist()) for _ in range(40)]
    assert sum(s.low < 0.1 < s.high for s in scores) >= 35
    assert max(s.high - s.low for s in scores) < 0.1
    assert score([0] * 5).high == pytest.approx(0.037, abs=0.001)


def test_evaluate_scores_a_manifest_as_people_save_it_and_keeps_its_text_as_text(demo, tmp_path):
    first, second = (read_audio(ROWS[name].path) for name in ("10", "11"))
    name = "é <img src=x onerror=alert(1)>.wav"
    write_wav(tmp_path / name, np.concatenate([first, second]))
    german = next(row for row in non_english_rows() if row.language == "de-DE")
    rows = [
        {"audio_filepath": name, "duration": len(first) / 16000, "text": ROWS["10"].text.upper() + ".", "lang": "en"},
        {"audio_filepath": name, "offset": len(first) / 16000, "text": ROWS["11"].text + " extra", "source_lang": "en"},
        {"audio_filepath": "gone.wav", "text": "x"},
        {"audio_filepath": str(german.path), "text": german.text, "lang": "de_DE"},
    ]
    (tmp_path / "m.jsonl").write_text("\n\n".join(map(json.dumps, rows)), "utf-8-sig", newline="\r\n")
    bundles = [demo.artifact("bundles", key) for key in ("nemotron-320ms-int8", "eou-160ms-int8")]
    done = command(tmp_path, "nemo2onnx", "evaluate", "m.jsonl", *bundles, "--json", "--report", "r.html", check=False)
    assert done.returncode == 1
    results, _ = json.JSONDecoder().raw_decode(done.stdout[done.stdout.index("{") :])
    assert "m.jsonl, line 5: Cannot read" in done.stdout
    nemotron, eou = (result["summary"] for result in results.values())
    english, foreign = len(f"{ROWS['10'].text} {ROWS['11'].text} extra".split()), len(german.text.split())
    counts = {"all": (1, english + foreign), "de-DE": (0, foreign), "en-US": (1, english)}
    assert {label: (score["errors"], score["units"]) for label, score in nemotron["scores"].items()} == {
        **counts,
        **{f"{label}, auto": count for label, count in counts.items()},
    }
    assert 300 < eou["end_of_utterance_ms"] < 1000
    assert nemotron["end_of_utterance_ms"] is None
    assert 0 < eou["step_ms_median"] <= eou["step_ms_p95"]
    assert eou["peak_megabytes"] > 20

    page = Page(tmp_path / "r.html")
    assert name in page.text
    assert "del" in page.tags
    assert not {"img", "script", "link"} & page.tags
    assert not {"src", "href", "onerror"} & page.attributes


def test_the_pipelines_report_names_its_profile_speech_builds_and_gates(demo):
    text = Page(demo.artifact("report.html")).text
    for expected in ("Profile: demo", "shipped synthetic clips", "Stand-ins", "Margin left", "fp32 encoder, relative"):
        assert expected in text
    assert all(text.count(path.stem) >= 2 for path in demo.artifact("parity").iterdir())


@pytest.mark.slow
def test_a_sweep_reuses_what_was_built_packs_nothing_and_feeds_dvc(demo, tmp_path):
    built = Sandbox.part_of(demo, tmp_path / "workspace", "unified-1120ms")
    before = built.artifact("release", "SHA256SUMS").read_text()
    refused = command(built.root, "nemo2onnx", "sweep", "unified", "--chunk", "5", "--right", "1", check=False)
    assert "not trained on [70, 5, 1]" in refused.stdout
    assert not built.settings.swept

    done = command(
        built.root, "nemo2onnx", "sweep", "unified", "--chunk", "13,7", "--right", "7", "--precision", "int8"
    )
    assert {line for line in done.stdout.splitlines() if line.endswith("]")} == {
        *(f"[{stage} unified-70-13-7]" for stage in ("export", "reference")),
        *(f"[{stage} unified-70-13-7-int8]" for stage in ("metadata", "parity", "evaluate")),
        "[report]",
    }
    assert built.artifact("release", "SHA256SUMS").read_text() == before
    assert read_json(built.artifact("evaluation", "unified-70-13-7-int8.json"))["scores"]["all"]["errors"] == 0
    assert "unified-70-13-7-int8" in Page(built.artifact("report.html")).text

    header, *rows = command(built.root, "dvc", "metrics", "show").stdout.splitlines()
    assert header.split() == ["Path", "error_rate", "float_error_rate", "latency_ms", "megabytes", "real_time_factor"]
    assert len(rows) == len(built.settings.builds)
    assert max(map(len, rows)) <= 140
    plots = command(built.root, "dvc", "plots", "show", "--json").stdout
    assert "unified-70-13-7-int8" in plots
    assert "share of words or characters that differ" in plots
    command(built.root, "git", "add", "-A")
    assert "clips.json" not in command(built.root, "git", "ls-files").stdout
    command(built.root, "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Sweep")
    assert "unified-70-13-7-int8.json:real_time_factor" in command(built.root, "dvc", "exp", "show", "--csv").stdout


def test_the_closing_table_gives_only_the_speeds_of_the_last_race_with_their_range(sandbox):
    key, raced = "eou-160ms-int8", read_json(sandbox.artifact("speed.json"))

    def table():
        return build_table(sandbox, sandbox.settings, {key: "built"})

    assert raced.keys() == sandbox.settings.builds.keys()
    for text in (table(), Page(sandbox.artifact("report.html")).text):
        assert Speed(**raced[key]).factor_text() in text
    assert "float WER" in table()

    summary = sandbox.artifact("evaluation", f"{key}.json")
    summary.write_text(summary.read_text().replace('"WER"', '"CER"'))
    write_json(sandbox.artifact("speed.json"), {key: raced["eou-1280ms-fp32"]})  # of another bundle
    assert "float CER" in table()
    assert "real-time factor" not in table()
