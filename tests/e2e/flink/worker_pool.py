"""The Python process beside a task manager, which runs each job's worker in a thread.

Beam's own `worker_pool_main` starts a process for each job, which would import TensorFlow anew.
"""

import multiprocessing
import os
from concurrent import futures

HOST_VARIABLE = "TASK_MANAGER_HOST"
PORT = 50000


def start(host, log):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["apache_beam", "tensorflow", "tfx_sequences.beam"])
    process = context.Process(target=_serve, args=(host, log), daemon=True)
    process.start()
    return process


def _serve(host, log):
    import grpc
    from apache_beam.portability.api import beam_fn_api_pb2_grpc
    from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

    os.environ[HOST_VARIABLE] = host
    with open(log, "a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    server = grpc.server(futures.ThreadPoolExecutor())
    pool = BeamFnExternalWorkerPoolServicer()
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    server.add_insecure_port(f"{host}:{PORT}")
    server.start()
    server.wait_for_termination()
