"""Choose the plan for one checkpoint at one precision, or take a published one, and try it."""

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import write_json, write_text
from nemo2onnx.export.calibrate.planning import Job, calibrate, try_published_plan
from nemo2onnx.export.calibrate.published_plan import plan_file, published_plan
from nemo2onnx.pipeline.conf.params import conf_key
from nemo2onnx.pipeline.release_folder import refresh_listing
from nemo2onnx.speech.clips import read_clips
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace = context.workspace
    params = context.params
    checkpoint = params.quantizations[context.key].checkpoint
    precision = params.quantizations[context.key].precision
    job = Job(
        model=context.architecture(checkpoint),
        weights=workspace.weights(checkpoint, "fp32"),
        precision=precision,
        calibration=read_clips(workspace.speech(checkpoint, "calibration")),
        trial=read_clips(workspace.speech(checkpoint, "trial")),
        settings=params.calibration,
        gates=params.gates,
        kind=params.checkpoints[checkpoint].kind,
        scratch=context.scratch,
        safer_plan=params.checkpoints[checkpoint].safer_plan,
    )
    if setting := params.checkpoints[checkpoint].plans.get(precision):
        file = plan_file(workspace.path(setting))
        sha256 = context.provenance(checkpoint).sha256
        try:
            plan, measurements = try_published_plan(job, published_plan(file, sha256, precision, context.scratch))
        except UserError as error:
            raise UserError(f"{conf_key(['checkpoints', checkpoint, 'plans', precision])}: {error}") from error
    else:
        plan, measurements = calibrate(job)
    figures = workspace.plan(context.key).with_name("measurements.json")
    write_json(figures, measurements)
    if plan is None:
        failed = [key for key, b in params.builds.items() if (b.checkpoint, b.precision) == (checkpoint, precision)]
        refresh_listing(workspace, params, failed)
        for key in failed:  # Any report of theirs is for an earlier plan.
            workspace.parity(key).unlink(missing_ok=True)
        raise UserError(
            f"No {precision} plan keeps the accuracy of {checkpoint}, so there is no {precision} archive of it. "
            f"Ask for a higher precision. The figures are in {figures}."
        )
    write_text(workspace.plan(context.key), plan.readable())
