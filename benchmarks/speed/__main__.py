"""A workspace's builds beside the stock export. The exit status says whether every goal was met.

python -m benchmarks.speed WORKSPACE [VARIANT...] [--only PART...]
"""

import argparse
import sys
from pathlib import Path

from benchmarks.speed.contenders import Entry
from benchmarks.speed.footprint import footprint
from benchmarks.speed.limits import limits
from benchmarks.speed.running import cached, fallbacks, fp32, int8
from benchmarks.speed.six_port import six_port
from benchmarks.speed.streams import live_streams
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.workspace import Workspace

PARTS = {part.__name__: part for part in (int8, cached, live_streams, footprint, six_port, fallbacks, fp32, limits)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("variants", nargs="*")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    workspace = Workspace(arguments.workspace.absolute())
    params = read_params(workspace.params)
    in_sherpa, with_six_ports = [], []
    for key, build in params.builds.items():
        variant = params.variants[build.variant]
        if build.variant in (arguments.variants or params.variants) and variant.mode != "cached":
            if (variant.target, build.precision) == ("sherpa-onnx", "int8"):
                in_sherpa.append(Entry(workspace, key))
            elif (variant.mode, build.precision) == ("six-port", "fp16"):
                with_six_ports.append(Entry(workspace, key))
    tables = [PARTS[part](with_six_ports if part == "six_port" else in_sherpa) for part in arguments.only]
    if missed := [row for table in tables for row in table.missed]:
        sys.exit("\nShort of a goal:\n" + "\n".join(missed))


if __name__ == "__main__":
    main()
