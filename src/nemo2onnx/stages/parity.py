"""Run the gates that compare a build's bundle with NeMo. A failure withdraws its archive and leaves a diagnosis."""

import sys
from pathlib import Path

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import file_hashes, json_text, without_symlinks, write_text
from nemo2onnx.core.installation import PACKAGE
from nemo2onnx.export.calibrate.checks import failures
from nemo2onnx.export.parity.advice import advice
from nemo2onnx.export.parity.candidate import Candidate
from nemo2onnx.export.parity.cases import cases
from nemo2onnx.export.parity.gates import run_gates
from nemo2onnx.pipeline.release_folder import refresh_listing
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.speech.clips import read_clips
from nemo2onnx.stages.context import Context
from nemo2onnx.stages.metadata import read_blueprint


def read_candidate(context: Context) -> Candidate:
    workspace = context.workspace
    params = context.params
    blueprint = read_blueprint(context)
    speech = workspace.speech(blueprint.variant.checkpoint, "gates")
    return Candidate(
        blueprint=blueprint,
        bundle=without_symlinks(workspace.bundle(context.key), context.scratch),
        reference=workspace.output_of("reference", params.builds[context.key].variant),
        speech=speech,
        all_cases=cases(read_clips(speech), blueprint.model, blueprint.geometry),
        has_real_speech=params.speech_of(blueprint.variant.checkpoint).source != "shipped",
        gates=params.gates,
        noise_deviations=params.calibration.noise_deviations,
        scratch=context.scratch,
    )


def _write_report(workspace: Workspace, path: Path, report: dict[str, object]) -> None:
    """Write the report without this machine's paths. It goes into Git, and a failure may quote a traceback."""
    text = json_text(report)
    places = {str(workspace.root): ".", str(PACKAGE): PACKAGE.name, sys.prefix: "env", sys.base_prefix: "python"}
    for folder in sorted(places, key=len, reverse=True):
        text = text.replace(json_text(f"{folder}/")[1:-2], f"{places[folder]}/")
    write_text(path, text)


def run(context: Context) -> None:
    workspace = context.workspace
    params = context.params
    candidate = read_candidate(context)
    blueprint = candidate.blueprint
    report = workspace.parity(context.key)
    findings = run_gates(candidate)
    failed = failures(findings.checks)
    results = {
        "passed": not failed,
        "checkpoint": blueprint.checkpoint.kind,
        **({"archive": params.builds[context.key].archive, "diagnosis": findings.diagnosis} if failed else {}),
        **findings.observations,
        "nemo_sample_text": candidate.nemo_text(candidate.sample) if candidate.has_text else None,
        "checks": {check.name: check.record() for check in findings.checks},
        "thresholds": params.gates.model_dump(),
        "files": file_hashes(candidate.bundle),
    }
    _write_report(workspace, report, results)
    if failed:
        refresh_listing(workspace, params, [context.key])
        layer = findings.diagnosis["first_diverging_layer"]
        where = f" It first diverges at {layer}." if layer else ""
        raise UserError(
            f"{context.key} failed a gate, and is not packed. {failed[0]}.{where}\n"
            f"{advice(failed[0], blueprint, context.command_with)}\n"
            f"The diagnosis, which holds none of your audio or transcripts: {report}"
        )
    if blueprint.checkpoint.kind == "real" and not candidate.has_real_speech:
        print("The shipped speech is synthetic, so this build's manifest records no language as tested.")
    if findings.observations["slower_than_real_time"]:
        print(f"Slower than real time on one thread here: {findings.observations['real_time_factor']:.2f}")
    if record := findings.observations.get("record"):
        print(f"Against the stock export's recorded text: {record}")
