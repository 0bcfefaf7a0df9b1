"""Hold a Ray cluster of two one-core nodes on loopback until standard input closes. The head is `--ray`'s own."""

import json
import os
import sys

from nemo2onnx.tools.ray.cluster import LOCAL, OBJECT_STORE_BYTES, ray_session

os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"CPU": 1})
with ray_session(LOCAL):
    import ray
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    address = ray.get_runtime_context().gcs_address
    ports = {"node_manager_port": 0, "min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": None}
    second = RayParams(
        gcs_address=address,
        num_gpus=0,
        resources={"TPU": 0},
        object_store_memory=OBJECT_STORE_BYTES,
        include_log_monitor=False,
        **ports,
    )
    node = Node(second, head=False)
    print(json.dumps({"address": address, "token": os.environ["RAY_AUTH_TOKEN"]}), file=sys.__stdout__, flush=True)
    sys.stdin.read()
    node.kill_all_processes(check_alive=False, allow_graceful=False)
