"""Run one model's variants over the evaluation speech."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.real_weights.adapters import Adapter, Window
from benchmarks.real_weights.cache import cached
from benchmarks.real_weights.scores import encoder_scores, word_scores
from nemo2onnx.arrays import Floats
from nemo2onnx.quantize.plan import Layers
from nemo2onnx.runtime.session import Session

UNDECODED = ("int4", "fp16")  # wanted for their encoder error only


def accuracy(
    adapter: Adapter, windows: list[Window], built: dict[str, tuple[Path, Layers]]
) -> Iterator[dict[str, object]]:
    exact_path, _ = built["float"]
    exact, exact_texts = _frames(exact_path, windows), _texts(adapter, exact_path, windows)
    for variant, (path, layers) in built.items():
        row: dict[str, object] = {"encoder": variant}
        if variant not in UNDECODED:
            row |= word_scores(windows, _texts(adapter, path, windows), exact_texts)
        counts = Counter(layer.format for layer in layers.values())
        shares = ", ".join(f"{count} {form} ({count / len(layers):.0%})" for form, count in counts.most_common())
        yield row | encoder_scores(windows, _frames(path, windows), exact) | {"layers": shares}


def _frames(path: Path, windows: list[Window]) -> list[Floats]:
    return cached(path.with_suffix(".frames.pickle"), partial(_encode, path, windows))


def _encode(path: Path, windows: list[Window]) -> list[Floats]:
    session = Session(path, threads=1)
    return [session.run(window.features)[0][0] for window in windows]


def _texts(adapter: Adapter, path: Path, windows: list[Window]) -> list[str]:
    frames = _frames(path, windows)
    return cached(path.with_suffix(".texts.pickle"), lambda: adapter.texts(frames))
