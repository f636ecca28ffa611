"""Jobs on two worker processes that outlive a run, and so have done their imports before it."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask
import distributed
import grpc
from apache_beam.portability.api import beam_fn_api_pb2, beam_fn_api_pb2_grpc
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.worker.sdk_worker import SdkHarness
from apache_beam.transforms.environments import ExternalEnvironment

from benchmarks.contestants import Job
from benchmarks.datasets import CACHE

_POOL = "BENCHMARK_WORKER_POOL"


class FnApiRunnerOnPool(FnApiRunner):
    """The local runner, which has no argument for a pool's address."""

    def __init__(self):
        super().__init__(default_environment=ExternalEnvironment(os.environ[_POOL]))


def _work(address, worker_id):
    SdkHarness(address, worker_id=worker_id).run()


class _Pool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    """Beam's own pool starts a new process for each worker."""

    def __init__(self):
        self.processes = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))

    def StartWorker(self, request, context):
        self.processes.submit(_work, request.control_endpoint.url, request.worker_id)
        return beam_fn_api_pb2.StartWorkerResponse()

    def StopWorker(self, request, context):
        return beam_fn_api_pb2.StopWorkerResponse()


class PoolJob(Job):
    def warm_up(self):
        self.pool, self.server = _Pool(), grpc.server(ThreadPoolExecutor(2))
        beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(self.pool, self.server)
        os.environ[_POOL] = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()
        self.arguments = [f"--runner={__name__}.FnApiRunnerOnPool", "--direct_num_workers=2"]
        super().warm_up()

    def close(self):
        self.server.stop(0)
        self.pool.processes.shutdown()


class DaskJob(Job):
    def warm_up(self):
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
        self.cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=str(CACHE),
            preload="tfx_sequences.beam",
        )
        self.arguments = [
            "--runner=apache_beam.runners.dask.dask_runner.DaskRunner",
            f"--dask_client_address={self.cluster.scheduler_address}",
            "--dask_npartitions=8",
        ]
        super().warm_up()

    def close(self):
        self.cluster.close()
