"""HDFS and YARN on the hosts. What an administrator would have installed on each lies in /mnt."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen
from xml.sax.saxutils import escape

from tests.hosts.network import DRIVER, ROOT, shell
from tests.servers import JAVA_OPTIONS, SPARK_HOME, wait_until

LIBRARIES, SPARK, CONF = Path("/mnt/libraries"), Path("/mnt/spark"), Path("/mnt/conf")
JAVA = [*JAVA_OPTIONS.split(), "-Duser.home=/tmp/home", "-Djava.net.preferIPv4Stack=true"]

# Every timeout is cut, so that a dead host is noticed in half a minute and not in ten.
HADOOP_SETTINGS = {
    "fs.defaultFS": f"hdfs://{DRIVER}:8020",
    "ipc.client.connect.max.retries": 2,
    "ipc.client.connect.max.retries.on.timeouts": 2,
    "dfs.replication": 2,
    "dfs.heartbeat.interval": 1,
    "dfs.namenode.heartbeat.recheck-interval": 5_000,
    "dfs.namenode.acls.enabled": "true",
    "dfs.client.socket-timeout": 15_000,
    "dfs.datanode.socket.write.timeout": 15_000,
    "yarn.resourcemanager.hostname": DRIVER,
    "yarn.nm.liveness-monitor.expiry-interval-ms": 30_000,
    "yarn.client.nodemanager-connect.max-wait-ms": 10_000,
    "yarn.nodemanager.address": "0.0.0.0:8041",  # so that a rebooted host is the same node
    "yarn.nodemanager.resource.memory-mb": 13 * 1024,  # the docs' executor and driver, but not two executors
    "yarn.nodemanager.force.path": "/mnt/python/bin:/usr/bin:/bin",
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.nodemanager.disk-health-checker.enable": "false",
    "yarn.nodemanager.log-dirs": "/tmp/containers",
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
}
SPARK_SETTINGS = {
    "spark.master": "yarn",
    "spark.yarn.jars": f"local:{SPARK}/jars/*,local:/mnt/delta/*",
    "spark.yarn.maxAppAttempts": 1,
    "spark.driver.extraClassPath": "/mnt/delta/*",
    "spark.driver.extraJavaOptions": " ".join(JAVA),
    "spark.executor.extraJavaOptions": " ".join(JAVA),
    "spark.executor.instances": 2,
    "spark.executor.memoryOverhead": "6g",  # so that each worker has room for one
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
    "spark.network.timeout": "30s",
    "spark.network.timeoutInterval": "5s",
    "spark.executor.heartbeatInterval": "3s",
    "spark.shuffle.io.maxRetries": 1,
    "spark.sql.shuffle.partitions": 4,
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.warehouse.dir": "hdfs:///warehouse",
    "spark.databricks.delta.snapshotPartitions": 1,
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def install():
    """Spark, Hadoop, Delta, and a `python3` that has the libraries but not this package."""
    shell("mount -t tmpfs none /mnt")
    folders = {LIBRARIES: SPARK_HOME.parent, SPARK: SPARK_HOME, "/mnt/hadoop": ROOT / ".jars/hadoop"}
    for place, folder in folders.items():
        shell('mkdir "$0"; mount --bind -o ro "$1" "$0"', place, folder)
    # Delta's own copies of what Spark has would come first on the class path.
    Path("/mnt/delta").mkdir()
    for pattern in ("delta-*.jar", "unitycatalog-*.jar"):
        for jar in ROOT.glob(f".jars/lakehouse-4.2/{pattern}"):
            shutil.copy(jar, "/mnt/delta")
    subprocess.run([os.path.realpath(sys.executable), "-m", "venv", "--without-pip", "/mnt/python"], check=True)
    (next(Path("/mnt/python").glob("lib/*/site-packages")) / "libraries.pth").write_text(str(LIBRARIES))

    CONF.mkdir()
    settings = (
        f"<property><name>{k}</name><value>{escape(str(v))}</value></property>" for k, v in HADOOP_SETTINGS.items()
    )
    site = f"<configuration>{''.join(settings)}</configuration>"
    for name in ("core-site", "hdfs-site", "yarn-site", "capacity-scheduler"):
        (CONF / f"{name}.xml").write_text(site)
    (CONF / "spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in SPARK_SETTINGS.items()))
    os.environ.update(
        PATH=f"/mnt/python/bin:{SPARK}/bin:{os.environ['PATH']}",
        JAVA_HOME=str(Path(shutil.which("java")).resolve().parents[1]),
        SPARK_HOME=str(SPARK),
        SPARK_CONF_DIR=str(CONF),
        HADOOP_CONF_DIR=str(CONF),
    )


def java(name, *words):
    opened = ["--add-opens=java.base/java.lang=ALL-UNNAMED", "-Dlog4j2.level=INFO"]
    class_path = f"{CONF}:/mnt/hadoop/*:{SPARK}/jars/*"
    return ["java", "-Xmx512m", *JAVA, *opened, "-cp", class_path, f"org.apache.hadoop.{name}", *words]


def start_masters():
    with Path("/tmp/masters.log").open("w") as log:
        name_node = "hdfs.server.namenode.NameNode"
        subprocess.Popen(java("yarn.server.resourcemanager.ResourceManager"), stdout=log, stderr=log)
        subprocess.run(java(name_node, "-format"), stdout=log, stderr=log, check=True)
        subprocess.Popen(java(name_node), stdout=log, stderr=log)


def start_worker(worker):
    worker.boot()
    worker.start("datanode.log", java("hdfs.server.datanode.DataNode"))
    worker.start("nodemanager.log", java("yarn.server.nodemanager.NodeManager"))


def _figures(port, bean):
    with urlopen(f"http://{DRIVER}:{port}/jmx?qry=Hadoop:service=*,name={bean}", timeout=10) as answer:
        return next(iter(json.load(answer)["beans"]), {})


def wait_for_workers():
    wait_until(lambda: _figures(9870, "FSNamesystemState").get("NumLiveDataNodes") == 2)
    wait_until(lambda: _figures(8088, "ClusterMetrics").get("NumActiveNMs") == 2)
