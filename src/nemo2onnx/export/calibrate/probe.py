"""A session that also reports values from inside its graph."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from onnx import ModelProto, NodeProto

from nemo2onnx.core.arrays import Array
from nemo2onnx.core.files import link_or_copy
from nemo2onnx.runtime.session import Session


class Probe(Session):
    """Passes the named values to `listener` after each run. `nodes` are added to the graph to compute new ones."""

    def __init__(
        self,
        path: Path,
        names: Sequence[str],
        listener: Callable[[dict[str, Array]], None],
        scratch: Path,
        nodes: Iterable[NodeProto] = (),
        any_length: bool = False,
    ) -> None:
        self._names = names
        self._listener = listener
        extra = ModelProto()
        extra.graph.node.extend(nodes)
        for name in names:
            extra.graph.output.add(name=name)
        copy = Path(tempfile.mkdtemp(dir=scratch), path.name)
        shutil.copyfile(path, copy)
        with copy.open("ab") as file:  # protobuf merges what is appended, so the weights are never parsed here
            file.write(extra.SerializeToString())
        for weights in (*path.parent.glob("[!.]*.weights"), *path.parent.glob("[!.]*.data")):
            link_or_copy(weights, copy.with_name(weights.name))
        super().__init__(copy, any_length=any_length)
        shutil.rmtree(copy.parent)

    def run(self, *inputs: Array | Sequence[object]) -> list[Array]:
        outputs = super().run(*inputs)
        output_count = len(outputs) - len(self._names)
        self._listener(dict(zip(self._names, outputs[output_count:], strict=True)))
        return outputs[:output_count]
