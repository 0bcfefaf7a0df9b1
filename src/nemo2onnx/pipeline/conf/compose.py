"""Compose `conf/` with Hydra, and turn any mistake in it into one line."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from nemo2onnx.core import settings
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import is_utf8
from nemo2onnx.core.settings import Conf
from nemo2onnx.core.yaml_limits import check_yaml_size
from nemo2onnx.pipeline.conf.params import conf_key
from nemo2onnx.pipeline.workspace import Workspace


def compose(folder: Path, overrides: Sequence[str]) -> Conf:
    if undecodable := [override for override in overrides if not is_utf8(override)]:
        raise UserError(f"The override {undecodable[0]} is not UTF-8 text.")
    discovered = []
    for path in sorted(folder.rglob("*")):
        # This also matches .yml and Notepad's .yaml.txt, so that such a file is refused and not silently ignored.
        if re.fullmatch(r"[^.].*\.ya?ml(\.txt)?", path.name, re.IGNORECASE):
            name = path.relative_to(folder.parent).as_posix()
            _check_file(path, name)
            if (group := path.parent.name) in ("checkpoint", "variant"):
                discovered.append(f"+{group}@{group}s.{path.stem}='{path.stem}'")
    try:
        with hydra.initialize_config_dir(str(folder.absolute()), version_base="1.3"):
            values = OmegaConf.to_container(hydra.compose("config", [*discovered, *overrides]), resolve=True)
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise UserError(f"conf/: {' '.join(' '.join(str(error).splitlines()[:2]).split())}") from error
    try:
        return Conf.model_validate(values)
    except ValidationError as error:
        raise UserError(_explain(error)) from error


def _check_file(path: Path, name: str) -> None:
    if path.suffix != ".yaml":
        raise UserError(f"{name}: Hydra reads only .yaml files. Rename it.")
    if not path.stem.replace("-", "").replace("_", "").isalnum() or not path.stem.isascii():
        raise UserError(f"{name}: the name becomes a DVC stage's, so use only letters, digits, - and _ in it.")
    try:
        check_yaml_size(text := path.read_text("utf-8-sig"))
        OmegaConf.load(path)
    except UnicodeDecodeError as error:
        raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        is_tab = error.problem_mark and text[error.problem_mark.index :].startswith("\t")
        raise UserError(f"{name}{line}: {'indent with spaces, not tabs' if is_tab else error.problem}.") from error
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        raise UserError(f"{name}: {str(error).splitlines()[0]}") from error


def _explain(error: ValidationError) -> str:
    # A misspelt key also shows up as a missing one. Report the misspelling, which is the cause.
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path = [str(part) for part in first["loc"]]
    if first["type"] == "extra_forbidden":
        known = {key for section in settings.Section.__subclasses__() for key in section.model_fields}
        guesses = difflib.get_close_matches(path[-1], [*known, *settings.VariantFile.model_fields], n=1)
        hint = f" Did you mean `{guesses[0]}`?" if guesses and guesses[0] != path[-1] else ""
        return f"{conf_key(path)} is not a setting.{hint}"
    found = "" if first["type"] in ("missing", "value_error") else f", not {first['input']!r}"
    return f"{conf_key(path)}: {first['msg'].removeprefix('Value error, ')}{found}."


def without_absolute_paths(overrides: Sequence[str], workspace: Workspace) -> list[str]:
    """Make the paths in overrides relative, since `params.yaml` and `dvc.lock` record them and go into Git."""

    def relative(match: re.Match[str]) -> str:
        setting = workspace.setting_for(Path(match["path"].replace("\\'", "'")))
        return match["key"] + "'" + setting.replace("'", "\\'") + "'"

    pattern = r"""^(?P<key>[^=]*\.(source|speech|file|plans\.\w+)=)(?P<quote>['"]?)(?P<path>/.*)(?P=quote)$"""
    return [re.sub(pattern, relative, override) for override in overrides]


def escape_for_hydra(text: str) -> str:
    return text.replace("${", "\\${")
