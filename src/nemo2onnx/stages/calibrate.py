"""Choose the plan for one checkpoint at one precision, or take a published one, and try it."""

from nemo2onnx.calibrate.calibrate import Job, calibrate, retry
from nemo2onnx.config.params import conf_key
from nemo2onnx.config.sources import published_plan_file
from nemo2onnx.errors import UserError
from nemo2onnx.files import write_json, write_text
from nemo2onnx.release.listing import refresh_listing
from nemo2onnx.release.published import published_plan
from nemo2onnx.speech.clips import read_clips
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace, params = context.workspace, context.params
    checkpoint, precision = params.quantizations[context.key].checkpoint, params.quantizations[context.key].precision
    job = Job(
        model=context.architecture(checkpoint),
        weights=workspace.weights(checkpoint, "fp32"),
        precision=precision,
        calibration=read_clips(workspace.artifact("speech", checkpoint, "calibration")),
        trial=read_clips(workspace.artifact("speech", checkpoint, "trial")),
        settings=params.calibration,
        gates=params.gates,
        kind=params.checkpoints[checkpoint].kind,
        scratch=context.scratch,
        safer_plan=params.checkpoints[checkpoint].safer_plan,
    )
    if setting := params.checkpoints[checkpoint].plans.get(precision):
        file, sha256 = published_plan_file(workspace, setting), context.source(checkpoint)["sha256"]
        try:
            plan, measurements = retry(job, published_plan(file, sha256, precision, context.scratch))
        except UserError as error:
            raise UserError(f"{conf_key(['checkpoints', checkpoint, 'plans', precision])}: {error}") from error
    else:
        plan, measurements = calibrate(job)
    folder = workspace.output("plans", context.key)
    write_json(folder / "measurements.json", measurements)
    if plan is None:
        failed = [key for key, b in params.builds.items() if (b.checkpoint, b.precision) == (checkpoint, precision)]
        refresh_listing(workspace, params, failed)
        for key in failed:  # they passed with an earlier plan
            workspace.parity(key).unlink(missing_ok=True)
        raise UserError(
            f"No {precision} plan keeps the accuracy of {checkpoint}, so there is no {precision} archive of it. "
            f"Ask for a higher precision. The figures are in {folder / 'measurements.json'}."
        )
    write_text(folder / "plan.json", plan.readable())
