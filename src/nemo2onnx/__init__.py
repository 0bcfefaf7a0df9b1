"""Turn NVIDIA NeMo speech checkpoints into fast, verified, reproducible ONNX release archives."""

import os

# These libraries report usage by default and read their switch on import, so it is set before any of them loads.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", DVC_NO_ANALYTICS="1", WANDB_MODE="disabled")
# torch and NumPy each have a thread pool. One that spins while it waits can slow the other tenfold.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # In capitals, it would not match in a Turkish locale.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
