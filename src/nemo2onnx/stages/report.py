"""Gather the builds in one table, for `dvc plots`."""

import csv
import io

from nemo2onnx.files import write_text
from nemo2onnx.release.table import build_row
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace, params, text = context.workspace, context.params, io.StringIO()
    rows = [build_row(workspace, params, key) for key in params.builds]
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(workspace.artifact("builds.csv"), text.getvalue())
