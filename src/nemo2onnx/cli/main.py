"""Parse the command line and hand over to a subcommand's module."""

import argparse
import importlib
from pathlib import Path

from nemo2onnx.errors import exit_on_error


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="nemo2onnx", description="Turn NeMo speech checkpoints into ONNX archives.")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    init = command("init", "Make a workspace.")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument(
        "--profile",
        choices=("release", "demo", "twin"),
        default="release",
        help="the real checkpoints (default), small trained stand-ins, or full-size twins with random weights",
    )
    init.add_argument("--speech", metavar="SOURCE", help="librispeech, shipped, or the path of a NeMo manifest")

    listing = command("list", "Show this workspace's builds and their state.")
    listing.add_argument("--all", action="store_true", help="include the builds that are made only on request")

    build = command("build", "Make the default builds, or those that match. A failed build does not stop the others.")
    build.add_argument(
        "arguments",
        nargs="*",
        metavar="PATTERN | KEY=VALUE",
        help="part of a build's name (560ms-int8), or a Hydra override for this run (speech.source=shipped)",
    )

    add = command("add", "Write the conf/ files for a checkpoint of your own, with its family's tiers.")
    add.add_argument("checkpoint", metavar="CHECKPOINT", help="a .nemo file, or a Hugging Face model id")
    add.add_argument("--name", help="its name in builds and archives (default: the file's)")
    add.add_argument("--manifest", type=Path, help="a NeMo manifest of speech to calibrate and gate it on")

    configure = command("configure", "Check conf/ and write params.yaml, without building.")
    configure.add_argument("--reset", action="store_true", help="drop edits to params.yaml, and builds made on request")
    configure.add_argument("--forget", nargs="+", default=[], metavar="PATTERN", help="drop these requested builds")
    return root


def main() -> None:
    arguments = vars(parser().parse_args())
    with exit_on_error():
        importlib.import_module(f"nemo2onnx.cli.{arguments.pop('command')}").run(**arguments)
