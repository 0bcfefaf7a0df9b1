"""Show on a terminal how much of a long recording has been heard."""

from collections.abc import Iterable, Iterator

from tqdm import tqdm

from nemo2onnx.core.arrays import Floats
from nemo2onnx.speech.audio import SAMPLE_RATE


def with_progress(packets: Iterable[Floats], name: str) -> Iterator[Floats]:
    with tqdm(desc=name, bar_format="{desc}: {n:.0f} s heard in {elapsed}", leave=False, delay=2, disable=None) as bar:
        for packet in packets:
            yield packet
            bar.update(len(packet) / SAMPLE_RATE)
