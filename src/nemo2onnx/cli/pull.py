"""`nemo2onnx pull`: finished archives from the DVC remote, without what they were made from."""

import os

from nemo2onnx.cli.pipeline import open_pipeline
from nemo2onnx.config.builds import Extras, matching
from nemo2onnx.config.compose import compose
from nemo2onnx.config.params import read_params
from nemo2onnx.errors import UserError
from nemo2onnx.guard.lock import owning_workspace
from nemo2onnx.release.listing import refresh_listing
from nemo2onnx.sharing.remote import has_remote, note_what_stays_home, pull_stages
from nemo2onnx.workspace import Workspace


@owning_workspace
def run(workspace: Workspace, patterns: list[str]) -> None:
    # As committed: the archives are those of dvc.lock, whatever has been edited or upgraded since.
    params = read_params(workspace.params)
    conf = Extras.read(workspace.params).added_to(compose(workspace.conf, params.overrides))
    recorded = [key for key in params.packages if workspace.artifact("packed", f"{key}.sha256").exists()]
    home = {key for key, item in params.stages.get("package", {}).items() if item["remote"]}
    keys = matching(conf, patterns) if patterns else [key for key in recorded if key not in home] or recorded
    with open_pipeline(workspace, params) as repo:
        if not has_remote(repo.config):
            raise UserError("This workspace has no DVC remote. Set one with: dvc remote add --default NAME URL")
        if not (wanted := [key for key in keys if key in recorded]):
            raise UserError("This commit records no such archive. Run `git pull`, or make it with `nemo2onnx build`.")
        pull_stages(workspace, repo, [repo.stage.get_target(f"package@{key}") for key in wanted])
        note_what_stays_home(repo, params)
    listed = refresh_listing(workspace, params)
    archives = {key: workspace.archive(params.packages[key].archive) for key in wanted}
    for archive in archives.values():
        if archive.name in listed:
            print(os.path.relpath(archive))
    if lacking := [key for key in keys if key not in archives or archives[key].name not in listed]:
        ask = "List its checkpoint under share.archives in conf/config.yaml. " * bool(home.intersection(lacking))
        raise UserError(
            f"The remote has no sound archive of {', '.join(lacking)}.\n"
            f"{ask}Run `dvc push` where it was built, or make it here with `nemo2onnx build`."
        )
