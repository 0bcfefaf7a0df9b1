"""Parse the command line, and run the module of the command that it names."""

import argparse
import importlib.util
import io
import os
import sys
from functools import partial
from pathlib import Path

from nemo2onnx.core.errors import TRACEBACK_VARIABLE, UserError, exit_on_error
from nemo2onnx.core.version import VERSION

CHECKPOINT_HELP = "a Hugging Face model id, a .nemo file, or a folder in NeMo's or Transformers' format"
PRECISION_HELP = "int8 (default), int4, fp16 or fp32; may be repeated"
TIER_HELP = "such as offline, 560ms, 560ms-cached, or ctc for a hybrid; may be repeated (default: the usual ones)"
PROFILE_HELP = "the real checkpoints (default), small trained stand-ins, or full-size twins with random weights"
BUILD_HELP = "part of a build's name (560ms-int8), or a Hydra override for this run (speech.source=shipped)"
RAY_HELP = "run on Ray Data: on this machine's cores, or on the cluster at HOST:PORT or `auto`"
SPEECH_HELP = "a NeMo manifest of speech to calibrate and gate it on"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def channel(text: str) -> int | str:
    return "each" if text.lower() == "each" else int(text)


def numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def precisions(text: str) -> list[str]:
    names = [part.strip().lower() for part in text.split(",")]
    if not set(names) <= {"fp32", "fp16", "int8", "int4"}:
        raise argparse.ArgumentTypeError("choose from fp32, fp16, int8 and int4")
    return names


def _add_overrides(command: argparse.ArgumentParser, file: str, example: str) -> None:
    summary = f"change a setting of {file} for this run ({example})"
    command.add_argument("--set", dest="overrides", action="append", default=[], metavar="KEY=VALUE", help=summary)


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="nemo2onnx", description="Turn NeMo speech checkpoints into ONNX archives.")
    root.add_argument("--version", action="version", version=f"nemo2onnx {VERSION}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    export = command("export", "Make one model's archives, and add them to a folder. Run it again to resume.")
    export.add_argument("checkpoint", metavar="SOURCE", help=CHECKPOINT_HELP)
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets the archives and SHA256SUMS")
    export.add_argument("--speech", type=Path, metavar="MANIFEST", help=f"{SPEECH_HELP} (default: download some)")
    add_repeatable = partial(export.add_argument, action="extend", default=[])
    add_repeatable("--precision", dest="precisions", type=precisions, metavar="P", help=PRECISION_HELP)
    add_repeatable("--tier", dest="tiers", type=lambda text: text.split(","), metavar="T", help=TIER_HELP)
    export.add_argument(
        "--target", choices=("sherpa-onnx", "onnx-asr", "onnxruntime"), default="sherpa-onnx", help="the runtime"
    )
    export.add_argument("--name", help="the model's name in its archives (default: the source's)")
    _add_overrides(export, "conf/config.yaml", "speech.trial_minutes=10")

    init = command("init", "Make a workspace.")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--profile", choices=("release", "demo", "twin"), default="release", help=PROFILE_HELP)
    init.add_argument("--speech", metavar="SOURCE", help="librispeech, shipped, or the path of a NeMo manifest")
    init.add_argument("--empty", action="store_true", help="leave NVIDIA's models out, to add your own")

    listing = command("list", "Show this workspace's builds and their state.")
    listing.add_argument("--all", action="store_true", help="include the builds that are made only on request")

    build = command("build", "Make the default builds, or those that match. A failed build does not stop the others.")
    build.add_argument("arguments", nargs="*", metavar="PATTERN | KEY=VALUE", help=BUILD_HELP)

    add = command("add", "Write the conf/ files for a checkpoint of your own, with its family's tiers.")
    add.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)
    add.add_argument("--name", help="its name in builds and archives (default: the file's)")
    add.add_argument("--manifest", type=Path, help=SPEECH_HELP)

    remove = command("remove", "Take checkpoints and their tiers out of this workspace.")
    remove.add_argument("checkpoints", nargs="+", metavar="NAME", help="the name of its file in conf/checkpoint/")

    configure = command("configure", "Check conf/, write params.yaml and mend DVC's files, without building.")
    configure.add_argument(
        "--reset", action="store_true", help="drop edits to params.yaml, and requested or swept builds"
    )
    configure.add_argument(
        "--forget", nargs="+", default=[], metavar="PATTERN", help="drop these requested or swept builds"
    )

    sweep = command("sweep", "Build and evaluate tiers and precisions of one checkpoint, for the report.")
    sweep.add_argument("checkpoint", metavar="CHECKPOINT", help="the name of its file in conf/checkpoint/")
    sweep.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides for this run")
    for part in ("left", "chunk", "right"):
        sweep.add_argument(f"--{part}", type=numbers, default=[], metavar="N,N", help="frames of 80 ms")
    sweep.add_argument("--precision", type=precisions, default=["int8"], metavar="P,P", help="default: int8")
    sweep.add_argument("--pack", action="store_true", help="also make their archives")

    pull = command("pull", "Fetch finished archives from the DVC remote, and write SHA256SUMS.")
    pull.add_argument("patterns", nargs="*", metavar="PATTERN", help="part of a build's name (default: every archive)")

    merge = command("merge-lock", "Merge two dvc.lock files stage by stage, as Git's merge driver.")
    for side in ("base", "ours", "theirs"):
        merge.add_argument(side, type=Path, metavar=side.upper())

    verify = command("verify", "Check an archive against its manifest, and run its sample.")
    verify.add_argument("archive", type=Path, metavar="ARCHIVE", help="an archive, or the folder it unpacks to")

    transcribe = command("transcribe", "Print a line of text for each audio file.")
    transcribe.add_argument("bundle", type=Path, metavar="BUNDLE", help="an archive, or the folder it unpacks to")
    transcribe.add_argument(
        "audio", nargs="+", metavar="AUDIO", help="a file, a folder, or - for a piped file or raw 16-bit mono samples"
    )
    forms = transcribe.add_mutually_exclusive_group()
    for form, what in (("json", "tokens, word times, language and events"), ("srt", "subtitles"), ("vtt", "subtitles")):
        forms.add_argument(f"--{form}", dest="form", action="store_const", const=form, default="txt", help=what)
    transcribe.add_argument("--language", default="auto", help="for a model with prompts: de, de-DE, ... or auto")
    transcribe.add_argument("--output", type=Path, metavar="DIR", help="write a file there for each one heard")
    transcribe.add_argument("--rate", type=positive, default=16000, help="of raw samples, in Hz (default: 16000)")
    transcribe.add_argument(
        "--channel", type=channel, metavar="N|each", help="hear one, counted from 0, or each apart (default: their mix)"
    )
    transcribe.add_argument(
        "--track", type=int, metavar="N", help="the audio track, counted from 0 (default: the file's)"
    )
    transcribe.add_argument("--threads", type=positive, default=0, help="default: every core")
    transcribe.add_argument(
        "--allow-unverified", action="store_true", help="run it even if it has not passed its gates"
    )

    evaluate = command("evaluate", "Measure bundles' error rates and speed on a NeMo or Granary manifest.")
    evaluate.add_argument("manifest", type=Path, metavar="MANIFEST")
    evaluate.add_argument("bundles", type=Path, nargs="+", metavar="BUNDLE")
    evaluate.add_argument("--json", dest="as_json", action="store_true", help="every figure, and each clip's text")
    evaluate.add_argument("--report", type=Path, metavar="FILE.html", help="also write a page that compares them")
    evaluate.add_argument("--threads", type=positive, default=1, help="default: 1")

    curate = command("curate", "Turn raw recordings into an audited, model-labelled manifest: OUT/manifest.jsonl.")
    curate.add_argument("source", type=Path, metavar="MANIFEST", help="a JSONL manifest, or a folder of recordings")
    curate.add_argument("out", type=Path, metavar="OUT", help="a new folder, or that of a run to resume")
    curate.add_argument(
        "--bundle",
        dest="bundles",
        action="append",
        type=Path,
        required=True,
        metavar="BUNDLE",
        help="twice: the primary, then the fallback",
    )
    curate.add_argument("--language", default="auto", help="of the recordings that declare none: de, de-DE, ...")
    _add_overrides(curate, "conf/curate.yaml", "segments.max_seconds=20")
    curate.add_argument("--threads", type=positive, help="default: every core, or 1 for each Ray worker")
    for subcommand in (evaluate, curate):
        subcommand.add_argument("--ray", nargs="?", const="local", metavar="ADDRESS", help=RAY_HELP)
    for subcommand in (root, *commands.choices.values()):
        subcommand.add_argument(
            "--traceback", action="store_true", default=argparse.SUPPRESS, help="show the traceback of any error"
        )
    root.set_defaults(all_commands=tuple(commands.choices))
    return root


def _module_name(command: str) -> str:
    return f"nemo2onnx.cli.{command.replace('-', '_')}"


def _check_installed(commands: tuple[str, ...]) -> None:
    """Refuse a command that the light install lacks, before argparse complains about its arguments."""
    command = next((word for word in sys.argv[1:] if not word.startswith("-")), "")
    if command in commands and importlib.util.find_spec(_module_name(command)) is None:
        raise UserError(
            f"`nemo2onnx {command}` needs the full install. This light one has only `transcribe` and `verify`.\n"
            "Both installs own the same files, so first run: pip uninstall nemo2onnx-runtime\n"
            "Then, with Python 3.14, run `pip install .` at the top of a checkout of nemo2onnx, "
            "or install its Git URL without `#subdirectory=runtime`."
        )


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":  # Native libraries read every path as UTF-8, whatever the locale.
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    root = parser()
    with exit_on_error():
        _check_installed(root.get_default("all_commands"))
    arguments = vars(root.parse_args())
    del arguments["all_commands"]
    if arguments.pop("traceback", False):
        os.environ[TRACEBACK_VARIABLE] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):  # A transcript may be in any script, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    with exit_on_error():
        importlib.import_module(_module_name(arguments.pop("command"))).run(**arguments)
