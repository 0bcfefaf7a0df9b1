"""Transcribe and score a manifest's rows on Ray Data."""

from functools import lru_cache, partial
from pathlib import Path

from tqdm import tqdm

from nemo2onnx.api import Model
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.speech.nemo_manifest import Row
from nemo2onnx.tools.evaluate.hearing import RowResult, transcribe_row
from nemo2onnx.tools.ray.cluster import ray_session
from nemo2onnx.tools.ray.tasks import map_on_ray, worker_bytes

ROWS_PER_JOB = 8
_cached_model = lru_cache(maxsize=1)(partial(Model, allow_unverified=True))


def hear_on_ray(address: str, bundles: list[Path], rows: list[Row], threads: int) -> list[list[RowResult]]:
    """Return one list of results for each bundle, in the order of the manifest."""
    jobs = [rows[first : first + ROWS_PER_JOB] for first in range(0, len(rows), ROWS_PER_JOB)]
    heard = []
    with ray_session(address):
        for path in bundles:
            bundle = Bundle.open(path)
            done = map_on_ray(partial(_hear_rows, path.absolute(), threads), jobs, threads, worker_bytes(bundle))
            parts = tqdm(done, bundle.name[-40:], len(jobs), leave=False, disable=None)
            heard.append(sorted((one for part in parts for one in part), key=lambda one: one.row.line))
    return heard


def _hear_rows(bundle: Path, threads: int, rows: list[Row]) -> list[RowResult]:
    return [transcribe_row(_cached_model(bundle, threads), row) for row in rows]
