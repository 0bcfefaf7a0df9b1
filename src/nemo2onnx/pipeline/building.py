"""Make builds, or fetch their archives from the DVC remote."""

from dataclasses import dataclass
from pathlib import Path

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.settings import Params
from nemo2onnx.pipeline.conf.builds import ExtraBuilds, builds_to_make
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.dvc.remote import pull_finished_work, pull_stages
from nemo2onnx.pipeline.dvc.repository import has_remote, open_to_build
from nemo2onnx.pipeline.dvc.reproduce import reproduce
from nemo2onnx.pipeline.dvc.states import build_states
from nemo2onnx.pipeline.guards.estimates import refuse_what_cannot_fit
from nemo2onnx.pipeline.privacy import note_what_stays_home
from nemo2onnx.pipeline.release_folder import refresh_listing, withdraw
from nemo2onnx.pipeline.workspace import Workspace


@dataclass(frozen=True)
class Outcome:
    states: dict[str, str]  # The state of each build that was asked for, by its key.
    has_every_stage_succeeded: bool
    has_report: bool

    @property
    def built(self) -> list[str]:
        return [key for key, state in self.states.items() if state == "built"]

    def raise_any_failure(self) -> None:
        if unbuilt := len(self.states) - len(self.built):
            raise UserError(f"{unbuilt} of {len(self.states)} builds were not made. The causes are above.")
        if not self.has_every_stage_succeeded:  # A build counts as made even if its evaluation failed.
            raise UserError("Not every build was evaluated. The causes are above.")
        if not self.has_report:
            raise UserError("The report was not made. The cause is above.")


def run_builds(workspace: Workspace, params: Params, keys: list[str], pack: bool) -> Outcome:
    """Make and evaluate these builds, carrying on past a failure, and then write the report."""
    packing_stages = {f"package@{key}": key for key in keys if pack and key in params.packages}
    targets = [*packing_stages, *(f"evaluate@{key}" for key in keys)]

    def set_aside_archive_before_override(stage: str) -> None:
        if params.overrides and stage in packing_stages:
            name = workspace.archive(params.packages[packing_stages[stage]].archive).name
            withdraw(workspace, name, "a build with overrides takes its name")

    with open_to_build(workspace) as repo:
        pull_finished_work(workspace, repo, targets)
        refuse_what_cannot_fit(workspace, params, keys)
        finished = reproduce(workspace, repo, params, [*targets, "report"], set_aside_archive_before_override)
        refresh_listing(workspace, params)
        if finished.issuperset(targets):
            states = dict.fromkeys(keys, "built")
        else:
            states = build_states(repo, workspace, params, {key: key in packing_stages.values() for key in keys}, {})
    note_what_stays_home(params, has_remote(workspace))
    return Outcome(states, finished.issuperset(targets), "report" in finished)


def pull_archives(workspace: Workspace, params: Params, patterns: list[str]) -> tuple[list[Path], UserError | None]:
    """Fetch the archives that `dvc.lock` records. Return those that came, and an error for any that did not."""
    conf = ExtraBuilds.read(workspace.params).added_to(compose(workspace.conf, params.overrides))
    recorded = [key for key in params.packages if workspace.archive_record(key).exists()]
    private = {key for key, item in params.stages.get("package", {}).items() if item["remote"]}
    keys = builds_to_make(conf, patterns) if patterns else [key for key in recorded if key not in private] or recorded
    with open_to_build(workspace) as repo:
        if not has_remote(workspace):
            raise UserError("This workspace has no DVC remote. Set one with: dvc remote add --default NAME URL")
        if not (wanted := [key for key in keys if key in recorded]):
            raise UserError("This commit records no such archive. Run `git pull`, or make it with `nemo2onnx build`.")
        pull_stages(workspace, repo, [f"package@{key}" for key in wanted])
    note_what_stays_home(params, has_remote=True)
    listed = refresh_listing(workspace, params)
    archives = {key: workspace.archive(params.packages[key].archive) for key in wanted}
    pulled = {key: archive for key, archive in archives.items() if archive.name in listed}
    if not (lacking := [key for key in keys if key not in pulled]):
        return list(pulled.values()), None
    share_advice = "List its checkpoint under share.archives in conf/config.yaml. " if private & {*lacking} else ""
    return list(pulled.values()), UserError(
        f"The remote has no sound archive of {', '.join(lacking)}.\n"
        f"{share_advice}Run `dvc push` where it was built, or make it here with `nemo2onnx build`."
    )
