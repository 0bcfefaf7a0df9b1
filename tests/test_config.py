import shutil
from pathlib import Path

import pytest
from workspaces import Sandbox, command

from nemo2onnx.core.errors import UserError
from nemo2onnx.pipeline import sweep
from nemo2onnx.pipeline.conf.builds import ExtraBuilds, builds_to_make, possible_builds
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.conf.params import conf_hash, read_params, read_values

CHECKOUT = Path(__file__).parents[1]
TIER = "conf/variant/unified-1120ms.yaml"


def test_the_checkouts_params_are_current_and_name_the_stock_archives():
    params = read_params(CHECKOUT / "params.yaml")
    assert params.conf_hash == conf_hash(CHECKOUT / "conf"), "run: nemo2onnx configure"
    assert not read_values(CHECKOUT / "params.yaml")[1]
    unified = "sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-"
    assert {build.archive for build in params.builds.values()} == {
        *(unified + tier for tier in ("non-streaming", "streaming-1120ms", "streaming-560ms", "streaming-240ms")),
        "sherpa-onnx-nemo-parakeet-realtime-eou-120m-int8-streaming-160ms",
        "parakeet-realtime-eou-120m-streaming-fp16",
        *(f"sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-{ms}ms-int8" for ms in (80, 160, 320, 560, 1120)),
    }


@pytest.mark.parametrize(
    "file, old, new, message",
    [
        (TIER, "context:", "contxt:", f"{TIER}: contxt is not a setting. Did you mean `context`?"),
        (TIER, "[70, 7, 7]", "[70, 7]", f"{TIER}: context must be [left, chunk, right]"),
        ("conf/family/eou.yaml", "[70, 1]", "[70, 2]", "a chunk of 3 frames must divide"),
        (TIER, "[70, 7, 7]", "[70, 0, 7]", "at least one frame"),
        (TIER, "[70, 7, 7]", "[70, seven, 7]", f"{TIER}: context.1: Input should be a valid integer, not 'seven'"),
        (TIER, "[70, 7, 7]", "[70, 7, 7", f"{TIER}, line "),
        (TIER, "[70, 7, 7]", "[70, 7, 0]", "both make sherpa-onnx-nemo-parakeet-unified-en-0.6b-streaming-560ms"),
        (TIER, "context:", "context: [70, 1, 1]\ncontext:", "duplicate key context"),
        (TIER, "family/unified", "family/unifed", "family/unifed"),
        (TIER, "context:", "checkpoint: other\ncontext:", f"{TIER}: checkpoint: other is none of"),
        (TIER, "context:", "target: onnx-asr\ncontext:", f"{TIER}: mode: onnx-asr runs offline"),
        (TIER, "context:", "precisions: [int7]\ncontext:", "not 'int7'"),
        (TIER, "context:", "archive: ../up\ncontext:", f"{TIER}: archive"),
        ("conf/config.yaml", "profile: demo", "profile: dmeo", "profile/dmeo"),
        ("conf/config.yaml", "${profile.speech}", "missing.jsonl", "Cannot read the manifest"),
        ("conf/checkpoint/eou.yaml", "file: null", "file: gone.nemo", "conf/checkpoint/eou.yaml: file: there is no"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(fresh, file, old, new, message):
    before = fresh.params.read_bytes()
    fresh.edit(file, old, new)
    with pytest.raises(UserError) as raised:
        fresh.configure()
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)
    assert fresh.params.read_bytes() == before


def test_an_untrained_context_is_refused_unless_declared(fresh):
    fresh.edit("conf/variant/unified-560ms.yaml", "allow_untrained_context: true", "")
    fresh.configure()
    with pytest.raises(UserError, match=r"unified-560ms.yaml: context: .* not trained on \[70, 2, 5\]"):
        fresh.make("unified-offline-int8", stop="check")


def test_conf_as_windows_saves_it_gives_the_same_settings(fresh):
    clean = compose(fresh.conf, [])
    for path in fresh.conf.rglob("*.yaml"):
        path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert compose(fresh.conf, []) == clean


@pytest.mark.parametrize(
    "name, encoding, text, message",
    [
        ("new.yaml.txt", "utf-8", "", "Rename it"),
        ("new.YAML", "utf-8", "", "Rename it"),
        ("new - Copy.yaml", "utf-8", "", "use only letters"),
        ("new.yaml", "utf-16", "", "Save it as UTF-8"),
        ("new.yaml", "cp1252", "# café\n", "Save it as UTF-8"),
        ("new.yaml", "utf-8", "# café\nsuffix:\n\t- tab\n", "line 3: indent with spaces"),
        ("new.yaml", "utf-8", 'suffix: "C:\\Users\\me"\n', "line 1"),
        ("new.yaml", "utf-8", "a: &a [*a]\n", "names nothing"),
    ],
)
def test_a_tier_saved_in_a_form_that_cannot_be_read_is_named(tmp_path, name, encoding, text, message):
    conf = shutil.copytree(CHECKOUT / "conf", tmp_path / "conf")
    (conf / "variant" / name).write_text(text + (CHECKOUT / TIER).read_text(), encoding)
    with pytest.raises(UserError, match=f"^conf/variant/{name}.*{message}.*$"):
        compose(conf, [])


def test_an_edit_to_params_is_kept_until_conf_says_the_same(fresh):
    fresh.edit("params.yaml", "context: [70, 7, 7]", "context: [70, 7, 13]")
    fresh.edit("params.yaml", "trial_minutes: 20", "trial_minutes: 5")
    edited = fresh.params.read_bytes()
    with pytest.raises(UserError, match=f"conf/config.yaml: speech.trial_minutes; {TIER}: context"):
        fresh.configure()
    with pytest.raises(UserError, match="was edited"):
        fresh.stage("download", "eou")
    assert fresh.params.read_bytes() == edited
    fresh.edit(TIER, "[70, 7, 7]", "[70, 7, 13]")
    fresh.edit("conf/config.yaml", "trial_minutes: 20", "trial_minutes: 5")
    assert fresh.configure().builds["unified-1120ms-int8"].archive.endswith("1600ms-standin")


def test_a_stage_run_alone_notices_an_edit_to_conf(fresh):
    fresh.edit(TIER, "[70, 7, 7]", "[70, 7, 13]")
    with pytest.raises(UserError, match="has changed since"):
        fresh.stage("download", "eou")


def test_a_requested_build_stays_until_it_is_forgotten(fresh):
    fresh.configure(request=["eou-160ms-fp32"])
    assert "eou-160ms-fp32" in fresh.configure().builds
    command(fresh.root, "nemo2onnx", "configure", "--forget", "eou-160ms-fp32")
    assert "eou-160ms-fp32" not in fresh.settings.builds


def test_patterns_reach_ready_configs_only_by_name(fresh):
    conf = compose(fresh.conf, [])
    assert builds_to_make(conf, ["offline-int8"]) == ["unified-offline-int8"]
    assert builds_to_make(conf, ["80ms", "tdt-v2"]) == ["nemotron-80ms-int8", "tdt-v2-offline-int8"]
    assert len(builds_to_make(conf, ["eou-160ms-*"])) == 4
    assert builds_to_make(conf, ["tdt*int8"]) == ["tdt-v2-offline-int8", "tdt-v3-offline-int8"]
    with pytest.raises(UserError, match="No build matches"):
        builds_to_make(conf, ["int7"])


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match="not an empty folder"):
        Sandbox.new(tmp_path)


def test_swept_tiers_of_one_latency_get_distinct_names(fresh):
    conf = compose(fresh.conf, [])
    tiers = sweep.tiers(
        {k: v for k, v in conf.variants.items() if v.checkpoint == "unified"}, [], [1, 7, 13], [1, 7, 13]
    )
    archives = {
        key: build.archive for key, build in possible_builds(ExtraBuilds(swept_variants=tiers).added_to(conf)).items()
    }
    same = [key for key, tier in tiers.items() if tier.geometry.latency_ms == 1120]
    assert same == ["unified-70-1-13", "unified-1120ms", "unified-70-13-1"]
    assert len({archives[f"{key}-int8"] for key in same}) == 3
