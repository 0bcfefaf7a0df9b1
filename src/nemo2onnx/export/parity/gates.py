"""Run every gate on one build. A gate only passes or fails; it changes nothing."""

import math
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.message import DecodeError

from nemo2onnx.core.errors import is_out_of_memory
from nemo2onnx.core.languages import AUTO, language_codes
from nemo2onnx.export.calibrate.checks import Check, failures
from nemo2onnx.export.parity import against_float, against_nemo
from nemo2onnx.export.parity.against_buffered import cached_text
from nemo2onnx.export.parity.candidate import Candidate, Outputs, run_cases
from nemo2onnx.export.parity.diagnosis import diagnose
from nemo2onnx.export.parity.example import agreement_with_record, example_gate, mixed_set
from nemo2onnx.export.parity.long_recordings import LONG_RECORDINGS, long_recordings
from nemo2onnx.export.quantize.model_files import model_paths
from nemo2onnx.export.speech_sets.librispeech import SAMPLE_TEXT
from nemo2onnx.runtime.session import RUNTIME_ERRORS
from nemo2onnx.speech.words import scoring_language

BROKEN_GRAPH: tuple[type[Exception], ...] = (*RUNTIME_ERRORS, DecodeError)


@dataclass
class Findings:
    checks: list[Check] = field(default_factory=list)
    observations: dict[str, object] = field(default_factory=dict)  # reported, and never a reason to refuse
    diagnosis: dict[str, object] = field(default_factory=dict)


def run_gates(candidate: Candidate) -> Findings:
    blueprint = candidate.blueprint
    findings = Findings([against_nemo.features(candidate)])
    findings.observations["sampled_clips"] = [case.clip.name for case in candidate.cases if not case.whole]
    findings.observations["languages"] = _languages(candidate)
    packed = model_paths(blueprint.target, blueprint.model, blueprint.precision, candidate.bundle)
    floats = packed if blueprint.precision == "fp32" else blueprint.write_models("fp32", candidate.scratch / "float")
    try:
        exact = _run_graphs(candidate, floats, findings, is_packed=floats is packed)
        findings.checks += against_nemo.float_graphs(candidate, exact)
        outputs = exact
        if floats is not packed:
            findings.checks.append(against_float.stored_weights(candidate, packed))
            outputs = _run_graphs(candidate, packed, findings, is_packed=True)
            findings.checks += against_float.quantized_graphs(candidate, exact, outputs)
        if blueprint.precision == "fp16":
            findings.checks += against_float.float16_arithmetic(candidate, packed, exact)
        if blueprint.geometry.mode == "cached":
            findings.checks.append(cached_text(candidate, packed))
    except BROKEN_GRAPH as error:
        if is_out_of_memory(error):  # this says nothing about the build, so it must not fail the gate
            raise
        findings.checks.append(Check("graphs run", 0, math.inf, note=str(error).splitlines()[0]))
    else:
        _run_examples(candidate, packed, floats, outputs, findings)
        recorded = candidate.sample.clip.text == SAMPLE_TEXT and blueprint.checkpoint.recorded_text
        if recorded and blueprint.geometry.mode == "offline" and not failures(findings.checks):
            findings.observations["record"] = agreement_with_record(candidate, recorded)
    # Only the first failure is shown. Any broken graph also fails on long recordings, so that check goes last.
    findings.checks.sort(key=lambda check: check.name == LONG_RECORDINGS)
    if failed := failures(findings.checks):
        findings.diagnosis = _diagnosis(candidate, failed, floats["encoder"], packed["encoder"])
    return findings


def _languages(candidate: Candidate) -> dict[str, list[str]]:
    """Return the languages that the trial or the gates tested on real speech, and the model's untested ones."""
    blueprint = candidate.blueprint
    clips = [clip for clip in candidate.whole_clips if clip.text and not clip.name.startswith(("sample", "prompt-"))]
    heard = {*(clip.language for clip in clips), *(blueprint.plan.trial_languages if blueprint.plan else ())}
    tested = set(language_codes(heard)) if candidate.has_real_speech else set()
    if candidate.has_real_speech and heard == {AUTO}:  # the speech names no language
        tested = {scoring_language(candidate.long.clip.text, AUTO)} & {"en"}
    known = language_codes((*blueprint.checkpoint.languages, *blueprint.model.prompts))
    return {"tested": sorted(tested), "not_tested": sorted(known - tested)}


def _run_graphs(candidate: Candidate, paths: Mapping[str, Path], findings: Findings, is_packed: bool) -> Outputs:
    recognizer = candidate.load(paths)
    if is_packed:
        metadata = {graph: session.metadata for graph, session in recognizer.sessions.items()}
        findings.checks += against_nemo.description(candidate, metadata)
        findings.checks.append(long_recordings(candidate, recognizer))
    return run_cases(candidate, recognizer, paths["encoder"].name)


def _run_examples(
    candidate: Candidate, packed: Mapping[str, Path], floats: Mapping[str, Path], outputs: Outputs, findings: Findings
) -> None:
    checks, run = example_gate(candidate, "example", candidate.bundle, candidate.whole_clips, outputs.texts)
    findings.checks += checks
    if run:
        findings.observations |= {
            "real_time_factor": run.real_time_factor,
            "slower_than_real_time": run.real_time_factor > 1,
            "sample_text": run.texts["sample"] if candidate.has_text else None,
        }
    if run and floats is not packed and not candidate.blueprint.model.is_ctc:
        # The mixed set is compared with the example's own text, so that both sides use the same features.
        spoken = [clip for clip in candidate.whole_clips if run.texts[clip.name]] or candidate.whole_clips
        folder = mixed_set(candidate, packed, floats)
        findings.checks += example_gate(candidate, "mixed set", folder, spoken[:1], run.texts)[0]


def _diagnosis(candidate: Candidate, failed: list[Check], float_encoder: Path, encoder: Path) -> dict[str, object]:
    diagnosis = {"check": failed[0].name, **failed[0].record(), "machine": f"{platform.system()} {platform.machine()}"}
    check = next((check for check in failed if " encoder" in check.name), None)
    if check is None or check.limit is None:
        return diagnosis | {"first_diverging_layer": None}
    case = next(case for case in candidate.cases if case.clip.name == check.clip)
    diagnosis["clip"] = check.clip
    if check.name.startswith("fp32"):
        return diagnosis | diagnose(candidate, float_encoder, case, candidate.gates.fp32.relative, True)
    return diagnosis | diagnose(candidate, encoder, case, check.limit, False)
