"""A standalone Flink cluster and Beam's job server, set up as `docs/guides/runners.md` says."""

import fcntl
import itertools
import json
import re
import socket
import struct
import subprocess
import time
import urllib.request

from tests.e2e.flink import worker_pool
from tests.support import ROOT

HOSTS = ("127.0.0.2", "127.0.0.3")

_START_SECONDS = 300

# Linux's SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP and struct ifreq.
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1
_INTERFACE = struct.Struct("16sH22x")

_JAVA = [
    "java",
    # Flink's own start scripts open these too.
    *(f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util", "nio", "net")),
    # These two save processor time in a short life.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
]

_SETTINGS = """
jobmanager.rpc.address: 127.0.0.1
jobmanager.rpc.port: 6123
rest.address: 127.0.0.1
taskmanager.numberOfTaskSlots: 1
heartbeat.timeout: 300s
"""


def documented(language):
    """The first block in that language under the page's heading "Flink"."""
    section = (ROOT / "docs/guides/runners.md").read_text().partition("\n## Flink\n")[2]
    return re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1]


FLAGS = documented("text").split()


class Cluster:
    """A job manager, a job server, and on each host a task manager with its Python process."""

    def __init__(self, folder):
        self.folder = folder
        self._jvms, self._pools = {}, {}
        self._attempts = itertools.count()

    def start(self):
        _bring_up_private_loopback()
        settings = f"{_SETTINGS}io.tmp.dirs: {self.folder}\n{documented('yaml')}"
        (self.folder / "config.yaml").write_text(settings)
        self._java(
            "job-manager",
            "-Xmx1g",
            "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint",
            "--configDir",
            self.folder,
        )
        self._java(
            "job-server",
            "-Xmx1g",
            "org.apache.beam.runners.flink.FlinkJobServerDriver",
            "--flink-master=127.0.0.1:8081",
            f"--artifacts-dir={self.folder}/artifacts",
        )
        self._jvm_memory, self._flink_memory = self._task_manager_memory()
        for host in HOSTS:
            self.start_host(host)
        self._wait_for(lambda: _listens("127.0.0.1", 8099))
        self._wait_for(lambda: self.ask("overview")["slots-available"] == len(HOSTS))

    def start_host(self, host):
        self._pools[host] = worker_pool.start(host, self.folder / f"python-{host}.log")
        self._wait_for(lambda: _listens(host, worker_pool.PORT))
        # As on a real cluster, each task manager finds its own Python process at `localhost`.
        names = self.folder / f"hosts-{host}"
        names.write_text(f"{host} localhost {socket.gethostname()}\n")
        self._java(
            f"task-manager-{host}",
            f"-Djdk.net.hosts.file={names}",
            *self._jvm_memory,
            "org.apache.flink.runtime.taskexecutor.TaskManagerRunner",
            "--configDir",
            self.folder,
            f"-Dtaskmanager.host={host}",
            f"-Dtaskmanager.resource-id={host}-{next(self._attempts)}",
            *self._flink_memory,
        )

    def kill_host(self, host):
        """With SIGKILL."""
        self._jvms.pop(f"task-manager-{host}").kill()
        self._pools.pop(host).kill()

    def stop(self):
        for process in (*self._jvms.values(), *self._pools.values()):
            process.kill()

    def ask(self, path):
        """Flink's REST API."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:8081/{path}", timeout=60) as response:
            return json.load(response)

    def last_job(self):
        return max(self.ask("jobs/overview")["jobs"], key=lambda job: job["start-time"])["jid"]

    def _task_manager_memory(self):
        """Divides the process's size as Flink's start script does: for the JVM, and for Flink."""
        tool = ["org.apache.flink.runtime.util.bash.BashJavaUtils", "GET_TM_RESOURCE_PARAMS"]
        command = [*_JAVA, *tool, "--configDir", self.folder]
        said = subprocess.run(command, capture_output=True, text=True, timeout=_START_SECONDS)
        assert said.returncode == 0, said.stderr
        return [line.split() for line in re.findall("EXEC_RESULT:(.*)", said.stdout)]

    def _java(self, name, *arguments):
        command = [*_JAVA, f"-Djava.io.tmpdir={self.folder}", *arguments]
        with open(self.folder / f"{name}.log", "a") as log:
            self._jvms[name] = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def _wait_for(self, ready):
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            for name, process in self._jvms.items():
                assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-5000:]
            try:
                if ready():
                    return
            except OSError:  # Nothing listens yet.
                pass
            time.sleep(0.2)
        raise TimeoutError(f"The cluster did not start. Its logs are in {self.folder}.")


def _listens(host, port):
    with socket.create_connection((host, port), timeout=10):
        return True


def _bring_up_private_loopback():
    """A new network namespace has no interface up, not even loopback."""
    with socket.socket() as handle:
        for _, name in socket.if_nameindex():
            found = fcntl.ioctl(handle, _GET_FLAGS, _INTERFACE.pack(name.encode(), 0))
            if _INTERFACE.unpack(found)[1] & _UP:
                raise RuntimeError("The cluster needs a network of its own: use make test-flink.")
        fcntl.ioctl(handle, _SET_FLAGS, _INTERFACE.pack(b"lo", _UP))
