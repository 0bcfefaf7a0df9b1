"""Map a function over jobs with Ray Data."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from nemo2onnx.core.errors import UserError
from nemo2onnx.runtime.bundle import Bundle

# Jobs are handed over in waves, so that the driver's memory does not grow with their number.
WAVE_JOBS_PER_CORE = 256
RETRIES = 3  # A job whose worker died is tried again this many times.
WORKING_BYTES = 400 << 20  # A worker needs this much memory besides its models.


def worker_bytes(*bundles: Bundle) -> int:
    """Return the memory to reserve for a worker that holds these bundles, so that no node runs too many."""
    files = (path for bundle in bundles for path in bundle.folder.iterdir())
    return WORKING_BYTES + int(1.25 * sum(path.stat().st_size for path in files))


def map_on_ray[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job], cores: int, memory: int
) -> Iterator[Result]:
    """Yield the result of `function` for each job, in any order. Call it within a `ray_session`.

    A job may run twice. Jobs are tasks, not actors, because a task can move to any worker that is left, while an
    actor waits for its lost node.
    """
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    # A cluster with no worker nodes is not refused, because an autoscaler may still start one.
    if nodes and not any(node["CPU"] >= cores and node.get("memory", 0) >= memory for node in nodes):
        raise UserError(f"No Ray node has the {cores} cores and {memory / 1e9:.1f} GB that one worker needs.")
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # One recording may take hours.
    waiting = ({"job": pickle.dumps(job)} for job in jobs)
    while wave := list(islice(waiting, WAVE_JOBS_PER_CORE * int(ray.cluster_resources().get("CPU", 1)))):
        dataset = ray.data.from_items(wave, override_num_blocks=len(wave))
        # Ray deprecates this way to limit retries but has no other, and a job that always crashes would never end.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            results = dataset.map(partial(_run, function), num_cpus=cores, memory=memory, max_retries=RETRIES)
        try:
            for row in results.iter_rows():
                if isinstance(result := pickle.loads(row["result"]), Exception):
                    raise result
                yield result
        except ray.exceptions.RayError as error:
            raise UserError(f"Ray gave up on a job: {str(error).strip().splitlines()[-1]}") from error


def _run[Job, Result](function: Callable[[Job], Result], row: dict[str, bytes]) -> dict[str, bytes]:
    """Run one job. A user's error is returned as the result, which keeps Ray's traceback out of its message."""
    try:
        return {"result": pickle.dumps(function(pickle.loads(row["job"])))}
    except (UserError, OSError) as error:
        return {"result": pickle.dumps(UserError(f"On a Ray worker: {error}"))}
