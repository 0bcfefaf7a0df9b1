"""`nemo2onnx curate`: turn raw recordings into an audited manifest."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.languages import AUTO, is_language
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.tools.curate.claim import recorded_settings
from nemo2onnx.tools.curate.journal import REPLACED
from nemo2onnx.tools.curate.label import ROLES, UNSUPPORTED
from nemo2onnx.tools.curate.manifest_rows import BAD_ROW, MISSING, UNREADABLE
from nemo2onnx.tools.curate.output import MANIFEST
from nemo2onnx.tools.curate.recipe import Settings, load_settings
from nemo2onnx.tools.curate.run import Result, curate
from nemo2onnx.tools.curate.summary import table
from nemo2onnx.tools.curate.worker import Task

KIND_WARNINGS = {"standin": "a stand-in, which knows a few synthetic words", "twin": "a twin, whose text is nonsense"}


def run(
    source: Path,
    out: Path,
    bundles: list[Path],
    language: str,
    overrides: list[str],
    threads: int | None,
    ray: str | None,
) -> None:
    start = time.perf_counter()
    if len(bundles) != len(ROLES):
        raise UserError("Give --bundle twice: first the primary bundle, then the fallback.")
    language = "" if language.strip().lower() in ("", AUTO) else language
    if language and not is_language(language):
        raise UserError(f"--language takes a code such as de or de-DE, or a name such as German, not {language!r}.")
    settings = _settings(out, overrides)
    task = Task(out.absolute(), tuple(path.absolute() for path in bundles), settings, threads or (1 if ray else 0))
    result = curate(source, language, task, ray, _warn)
    print(table(result.summary), "", _pace(result, time.perf_counter() - start, bool(ray)), sep="\n")
    print(f"Wrote {out / MANIFEST}. Its transcripts are model-labelled.", flush=True)
    for warning in _warnings(result):
        _warn(warning)
    if mistaken := result.summary["rejected"]["by_reason"].get(BAD_ROW):
        raise UserError(f"Lines of {source} that were left out: {mistaken['rows']}. Mend them, and run again.")


def _settings(out: Path, overrides: list[str]) -> Settings:
    """Return the settings for this run. A folder that holds work keeps its own, even if the defaults have changed."""
    workspace = Workspace.around(Path.cwd())
    current = load_settings(workspace.conf if workspace else None, overrides)
    if (recorded := recorded_settings(out)) is None:
        return current
    settings = load_settings(None, overrides, recorded)
    changed = [section for section, values in current if values != dict(recorded)[section]]
    if settings == recorded and changed:
        _warn(f"{out} goes on under its recorded settings. A new folder would get others for: {', '.join(changed)}.")
    return settings


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _pace(result: Result, seconds: float, on_ray: bool) -> str:
    effort = result.effort
    done = f"Worked on {effort.recordings} of {result.summary['recordings']} recordings in {seconds:.0f} s"
    if not effort.audio_seconds:
        return f"{done}."
    rate = effort.audio_seconds / seconds
    share = effort.model_seconds / (effort.seconds if on_ray else seconds)
    name = "the workers' time" if on_ray else "the time"
    return f"{done}: {rate:.1f} audio-hours per hour, with {share:.0%} of {name} in the models."


def _warnings(result: Result) -> Iterator[str]:
    for bundle in result.bundles:
        if kind := KIND_WARNINGS.get(bundle.manifest.source.kind):
            yield f"{bundle.name} is {kind}."
    if not any(bundle.model.prompts for bundle in result.bundles):
        yield "neither bundle has language prompts, so no segment's language was checked."
    if result.ignored:
        others = ", ".join(f"{count} {suffix}" for suffix, count in result.ignored.most_common())
        yield f"these files were not taken for recordings: {others}. A manifest can name any file."
    if result.replaced:
        yield f"{result.replaced} changed and were curated again. Their earlier segments and rows are in {REPLACED}/."
    if result.outdated:
        yield f"{result.outdated} had a changed line or records, and were curated again. Old rows are in {REPLACED}/."
    if unconfirmed := result.summary["kept"]["unconfirmed"]:
        yield f"{unconfirmed} segments are kept on one bundle's word, as their language is unknown. Give --language."
    if result.left_out:
        yield f"{result.left_out} curated earlier are no longer listed. Their rows return if you list them again."
    reasons = result.summary["rejected"]["by_reason"]
    if lost := sum(reasons[reason]["rows"] for reason in (MISSING, UNREADABLE) if reason in reasons):
        yield f"{lost} missing or unreadable. Their rows say why, and the same command tries them again."
    if UNSUPPORTED in reasons:
        yield "neither bundle knows some segments' language. If one does, add it to language.known in conf/curate.yaml."
    if not result.summary["kept"]["rows"]:
        yield "nothing was kept."
