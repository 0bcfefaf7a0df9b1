"""Every build that the settings allow, and the ones that the pipeline is to make."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.settings import PRECISIONS, Build, Conf, VariantFile
from nemo2onnx.export.targets import TARGETS
from nemo2onnx.pipeline.conf.params import conf_key, read_values


@dataclass
class ExtraBuilds:
    """Builds that `conf/` does not list by default, but that a command asked for."""

    requested: set[str] = field(default_factory=set)
    swept: set[str] = field(default_factory=set)
    swept_variants: dict[str, VariantFile] = field(default_factory=dict)

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> ExtraBuilds:
        variants = {key: VariantFile(**values) for key, values in (params.get("swept_variants") or {}).items()}
        return cls(set(params.get("requested") or ()), set(params.get("swept") or ()), variants)

    @classmethod
    def read(cls, path: Path) -> ExtraBuilds:
        return cls.of(read_values(path)[0] if path.exists() else {})

    def added_to(self, conf: Conf) -> Conf:
        swept = {
            k: v for k, v in self.swept_variants.items() if v.checkpoint in conf.checkpoints and k not in conf.variants
        }
        return conf.model_copy(update={"variants": conf.variants | swept})


def possible_builds(conf: Conf) -> dict[str, Build]:
    builds: dict[str, Build] = {}
    for key, variant in conf.variants.items():
        for setting, choices in (("checkpoint", conf.checkpoints), ("target", TARGETS)):
            if (value := getattr(variant, setting)) not in choices:
                raise UserError(f"{conf_key(['variants', key, setting])}: {value} is none of {', '.join(choices)}.")
        checkpoint = conf.checkpoints[variant.checkpoint]
        target = TARGETS[variant.target]
        if variant.mode not in target.modes:
            raise UserError(f"{conf_key(['variants', key, 'mode'])}: {variant.target} runs {', '.join(target.modes)}.")
        for precision in PRECISIONS:
            archive = target.archive_name(checkpoint.name, variant.geometry, precision)
            if variant.archive:
                pattern = variant.archive if "{precision}" in variant.archive else variant.archive + "-{precision}"
                archive = pattern.format(name=checkpoint.name, latency=variant.geometry.latency_ms, precision=precision)
            archive += f"-{variant.suffix}" if variant.suffix else ""
            archive += "-cached" if variant.mode == "cached" else ""
            archive += "" if checkpoint.kind == "real" else f"-{checkpoint.kind}"
            if rival := next((build.variant for build in builds.values() if build.archive == archive), None):
                raise UserError(
                    f"{conf_key(['variants', key])} and {rival}.yaml both make {archive}. Give one a `suffix`."
                )
            builds[f"{key}-{precision}"] = Build(
                variant=key, checkpoint=variant.checkpoint, precision=precision, archive=archive
            )
    return builds


def default_builds(conf: Conf) -> list[str]:
    return [
        f"{key}-{precision}"
        for key, variant in conf.variants.items()
        for precision in (*variant.precisions, *(variant.also_in_demo if conf.profile.name == "demo" else ()))
    ]


def builds_named_by(builds: Mapping[str, Build], pattern: str) -> list[str]:
    """Return the keys of the builds that `pattern` names.

    A pattern matches whole dash-separated parts of a build's key or archive name, with `*` and `?` as in a shell. A
    checkpoint's key names that checkpoint's builds and no others.
    """
    if pattern in builds:
        return [pattern]
    if of_checkpoint := [key for key, build in builds.items() if build.checkpoint == pattern]:
        return of_checkpoint
    padded = f"*-{pattern.removesuffix('.tar.bz2')}-*"
    keys = [key for key, b in builds.items() if any(fnmatchcase(f"-{name}-", padded) for name in (key, b.archive))]
    if not keys:
        raise UserError(f"No build matches {pattern!r}. See them all with: nemo2onnx list --all")
    return keys


def builds_to_make(conf: Conf, patterns: Iterable[str]) -> list[str]:
    """Return the builds to make for these patterns. A broad pattern selects only the usual ones that it names."""
    builds = possible_builds(conf)
    default = default_builds(conf)
    found: list[str] = []
    in_use = {builds[key].checkpoint for key in default}
    for pattern in patterns:
        keys = builds_named_by(builds, pattern)
        if "cached" not in pattern:  # A cached tier is an approximation, so it must be asked for by name.
            keys = [key for key in keys if conf.variants[builds[key].variant].mode != "cached"] or keys
        # `int8` must not download every shipped checkpoint, and `560ms` must not build every precision.
        keys = [key for key in keys if builds[key].checkpoint in in_use] or keys
        names_precision = pattern not in conf.checkpoints and any(precision in pattern for precision in PRECISIONS)
        if not names_precision and not pattern.endswith("*"):
            keys = [key for key in keys if key in default] or [key for key in keys if key.endswith("int8")] or keys
        found += keys
    return list(dict.fromkeys(found))
