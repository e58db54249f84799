"""Real servers on loopback, each of which lives as long as its `with` block."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import psutil
import pyspark

HOST = "127.0.0.1"
SPARK_HOME = Path(pyspark.__file__).parent
# Short queries never repay the optimising compiler, which would take one of the cores.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseParallelGC"


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def fetch(port, path):
    with build_opener(ProxyHandler({})).open(f"http://{HOST}:{port}{path}", timeout=10) as answer:
        return answer.read()


def wait_until(is_ready, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if is_ready():
                return
        time.sleep(0.2)
    raise TimeoutError("The server did not come up.")


@contextmanager
def process(words, log, environment):
    """It ends with all that it started."""
    with log.open("w") as output:
        started = psutil.Popen(
            list(map(str, words)), stdout=output, stderr=subprocess.STDOUT, env=environment, cwd=log.parent
        )
    try:
        yield started
    finally:
        with suppress(psutil.NoSuchProcess):
            for own in (started, *started.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    own.kill()
        started.wait()


@contextmanager
def minio(program, folder):
    server = SimpleNamespace(port=free_port(), key="tester", secret="only-on-loopback")
    environment = {"MINIO_ROOT_USER": server.key, "MINIO_ROOT_PASSWORD": server.secret, "HOME": str(folder)}
    environment |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "PATH": os.environ["PATH"]}
    with process(
        [program, "server", folder / "data", "--address", f"{HOST}:{server.port}"], folder / "log", environment
    ):
        wait_until(lambda: fetch(server.port, "/minio/health/cluster") is not None)
        yield server


@contextmanager
def standalone_cluster(folder):
    """A master and two workers of one core, each under Spark's own daemon script."""
    port, pages = free_port(), free_port()
    environment = os.environ | {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_NO_DAEMONIZE": "true",
        "SPARK_DAEMON_JAVA_OPTS": f"{JAVA_OPTIONS} -Dspark.master.rest.enabled=false",
        "PYSPARK_PYTHON": sys.executable,
        **dict.fromkeys(("SPARK_LOG_DIR", "SPARK_PID_DIR", "SPARK_LOCAL_DIRS"), str(folder)),
    }
    url = f"spark://{HOST}:{port}"

    def state():
        return json.loads(fetch(pages, "/json/"))

    with ExitStack() as running:

        def start(name, script, *words):
            return running.enter_context(
                process(["bash", SPARK_HOME / "sbin" / script, *words], folder / f"{name}.log", environment)
            )

        def daemon(kind, number, *words):
            name = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
            return start(f"{kind}-{number}", "spark-daemon.sh", "start", name, number, "--host", HOST, *words)

        daemon("Master", 1, "--port", port, "--webui-port", pages)
        wait_until(state)
        room = "--cores", 1, "--memory", "1g", "--webui-port", 0
        workers = [daemon("Worker", n, *room, "--work-dir", folder / f"work-{n}", url) for n in (1, 2)]
        wait_until(lambda: state()["aliveworkers"] == 2)
        yield SimpleNamespace(url=url, environment=environment, state=state, workers=workers, start=start)
