"""Run graphs for a test in another process. Needs only NumPy and ONNX Runtime, of any age, on any processor."""

import functools
import io
import pickle
import platform
import sys
from pathlib import Path

import numpy as np
import onnxruntime


@functools.cache
def session(path, from_memory):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = Path(path).read_bytes() if from_memory else path
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def send(message):
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


send((platform.machine(), onnxruntime.__version__))
while sys.stdin.buffer.peek(1):
    path, from_memory, feed = pickle.load(sys.stdin.buffer)
    # Arrays travel as .npz, because NumPy 1 cannot read NumPy 2's pickles.
    np.savez(outputs := io.BytesIO(), *session(path, from_memory).run(None, dict(np.load(io.BytesIO(feed)))))
    send(outputs.getvalue())
