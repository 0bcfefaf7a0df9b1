"""Claim the output folder for one source and one recipe."""

import os.path
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, field_validator

from nemo2onnx.core.clutter import is_clutter
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import ensure_folder, temporary_path
from nemo2onnx.tools.curate.folder_names import digest, remember_source, remembered_source
from nemo2onnx.tools.curate.journal import AUDIO, Journal, read_record, write_record
from nemo2onnx.tools.curate.output import refuse_edits
from nemo2onnx.tools.curate.recipe import Settings
from nemo2onnx.tools.curate.recordings import RECIPE

LOCK = ".lock"


class Claim(BaseModel):
    source: str  # A digest of the source's path. Version 0.2.1 recorded the path itself.
    recipe: dict[str, Any]  # The bundles, the voice model and the settings.

    @field_validator("recipe")
    @classmethod
    def _with_every_setting(cls, recipe: dict[str, Any]) -> dict[str, Any]:
        """Fill in the settings that an older version did not record, with values that change nothing."""
        return recipe | _settings_in(recipe).model_dump(mode="json")

    @property
    def holds_paths(self) -> bool:
        return self.source.startswith("/")


def recorded_settings(out: Path) -> Settings | None:
    """Return the settings that the work in `out` was done with, or None if it holds no work."""
    claim = read_record(out / RECIPE, Claim) if (out / AUDIO).is_dir() else None
    return _settings_in(claim.recipe) if claim else None


@contextmanager
def claimed(
    out: Path, source: Path, recipe: dict[str, Any], adopt: Callable[[bool, str | None], None]
) -> Iterator[None]:
    """Lock `out` for this run, and refuse it if its work was done with another recipe.

    `adopt` is called before the claim is written, and may refuse too. It is told whether the last run had another
    source, and the path of the last run's source if this machine knows it.
    """
    path = os.path.realpath(source)
    _refuse_unrelated_folder(out)
    try:
        lock = FileLock(ensure_folder(out) / LOCK, blocking=False).acquire()
    except Timeout as error:
        raise UserError(f"Another curate is writing to {out}. Wait for it, or choose another folder.") from error
    with lock:
        claim = Claim(source=digest(path), recipe=recipe)
        # Until some work is done, any recipe will do.
        recorded = read_record(out / RECIPE, Claim) if (out / AUDIO).exists() else claim
        if recorded is None:
            raise _damaged(out)
        if changed := [key for key in recipe if recorded.recipe.get(key) != recipe[key]]:
            raise UserError(
                f"{out} was made with other settings for: {', '.join(changed)}.\n"
                f"To resume, give the bundles that its {RECIPE} names and no --set. Or choose another folder."
            )
        refuse_edits(out)
        last_source = recorded.source if recorded.holds_paths else remembered_source(recorded.source)
        adopt(recorded.source not in (path, claim.source), last_source)
        if recorded.holds_paths:
            for journal in Journal.all_in(out, with_set_aside=True):
                journal.remove_paths()
        remember_source(path)
        write_record(out / RECIPE, claim)
        yield


def _refuse_unrelated_folder(out: Path) -> None:
    if not os.path.lexists(out):
        return
    if (out / RECIPE).is_file():
        if not read_record(out / RECIPE, Claim):
            raise _damaged(out)
    elif not out.is_dir() or not all(map(_is_disposable, out.iterdir())):
        raise UserError(f"{out} is neither empty nor the output of curate. Choose another, so that nothing is lost.")


def _is_disposable(path: Path) -> bool:
    if path.name == LOCK:  # Taking the lock would empty a user's file of this name.
        return not path.lstat().st_size
    return is_clutter(path.name) or path == temporary_path(path.with_name(RECIPE))


def _damaged(out: Path) -> UserError:
    return UserError(f"{out / RECIPE} is damaged. Restore it from a copy, or choose another output folder.")


def _settings_in(recipe: dict[str, Any]) -> Settings:
    return Settings.model_validate({section: recipe.get(section) for section in Settings.model_fields})
