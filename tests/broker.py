"""Real Apache Kafka on loopback, for tests, benchmarks and `make kafka`.

    with start_cluster(brokers=3) as cluster:
        cluster.kill(0)
        cluster.start(0)

`python -m tests.broker` runs one broker on port 9092 until it is interrupted.
"""

import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

KAFKA_VERSION = "4.4.0"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "stream-nb"
USER, PASSWORD = "worker", "correct-horse-battery"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>stream-nb</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId>
      <artifactId>log4j-slf4j-impl</artifactId><version>2.26.1</version></dependency>
  </dependencies>
</project>"""

#: Shorter waits. Leave them out when measuring recovery.
QUICK = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


class NoBrokerError(Exception):
    pass


def free_ports(count):
    """Ports below the range that the system hands to outgoing connections, which could take
    one while its broker is down."""
    ports = []
    while len(ports) < count:
        port = 10_000 + uuid.uuid4().int % 20_000
        with closing(socket.socket()) as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports += [port] if port not in ports else []
    return ports


def kafka_jars():
    """The broker's jars, fetched from Maven Central on first use."""
    libs = CACHE / f"kafka-{KAFKA_VERSION}" / "libs"
    if not shutil.which("java") or not (libs.is_dir() or shutil.which("mvn")):
        raise NoBrokerError(
            "this test needs Apache Kafka: install Java 25 and Maven "
            "(apt install openjdk-25-jre-headless maven), or start Docker for the one-broker tests"
        )
    if not libs.is_dir():
        libs.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=libs.parent) as folder:
            Path(folder, "pom.xml").write_text(POM)
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            fetch = subprocess.run(
                ["mvn", "-q", "-B", *goal, "-DoutputDirectory=libs"],
                cwd=folder,
                capture_output=True,
                text=True,
            )
            if fetch.returncode:
                raise NoBrokerError(f"Maven could not fetch Apache Kafka: {fetch.stdout[-500:]}")
            with suppress(OSError):  # Another test process got there first.
                Path(folder, "libs").rename(libs)
    return libs


def replication_settings(brokers):
    return {
        "auto.create.topics.enable": "false",
        "default.replication.factor": brokers,
        "min.insync.replicas": min(brokers, 2),
        "offsets.topic.replication.factor": brokers,
        "offsets.topic.num.partitions": brokers,
        "transaction.state.log.replication.factor": brokers,
        "transaction.state.log.min.isr": min(brokers, 2),
        "transaction.state.log.num.partitions": brokers,
    }


class LocalCluster:
    """Brokers as Java processes.

    `secure` adds a TLS listener with SCRAM, PLAIN and OAUTHBEARER at `secure_address`, and turns
    ACLs on. `behind` is a proxy's port: clients that connect to `proxied_port` are sent there.
    `settings` are more broker properties.
    """

    def __init__(self, brokers=1, quick=True, secure=False, port=None, behind=None, settings=()):
        self._libs = kafka_jars()
        self._folder = Path(tempfile.mkdtemp(prefix="stream-nb-kafka-"))
        self._processes = {}
        self._quick = quick
        secure_port, self.proxied_port, *ports = free_ports(2 + 2 * brokers)
        self._ports = [port] if port else ports[:brokers]
        self.address = ",".join(f"127.0.0.1:{each}" for each in self._ports)
        self.secure_address = f"127.0.0.1:{secure_port}"
        self.certificate = self._folder / "cert.pem"
        voters = [f"{node}@127.0.0.1:{each}" for node, each in enumerate(ports[brokers:])]
        shared = {
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            **replication_settings(brokers),
            **(QUICK if quick else {}),
            **(self._security_settings() if secure else {}),
            **dict(settings),
        }
        for node, own_port in enumerate(self._ports):
            listeners = [f"PLAINTEXT://127.0.0.1:{own_port}"]
            listeners += [f"SASL_SSL://{self.secure_address}"] if secure else []
            advertised = list(listeners)
            if behind:
                listeners.append(f"PROXIED://127.0.0.1:{self.proxied_port}")
                advertised.append(f"PROXIED://127.0.0.1:{behind}")
            listeners.append(f"CONTROLLER://127.0.0.1:{ports[brokers + node]}")
            own = {
                "node.id": node,
                "listeners": ",".join(listeners),
                "advertised.listeners": ",".join(advertised),
                "log.dirs": self._folder / f"data{node}",
            }
            self._config(node).write_text("".join(f"{k}={v}\n" for k, v in (shared | own).items()))
        self._users = ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"] * secure

    def _security_settings(self):
        key, keystore = self._folder / "key.pem", self._folder / "broker.pem"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext"
        files = ["-keyout", key, "-out", self.certificate]
        subprocess.run(
            [*request.split(), "subjectAltName=IP:127.0.0.1", *files],
            check=True,
            capture_output=True,
        )
        keystore.write_text(key.read_text() + self.certificate.read_text())
        modules = {
            "scram-sha-512": "scram.ScramLoginModule required",
            "plain": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
            "oauthbearer": "oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker"',
        }
        return {
            "sasl.enabled.mechanisms": ",".join(modules).upper(),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            **{
                f"listener.name.sasl_ssl.{name}.sasl.jaas.config": (
                    f"org.apache.kafka.common.security.{module};"
                )
                for name, module in modules.items()
            },
        }

    def _config(self, node):
        return self._folder / f"server{node}.properties"

    def _java(self, node, *arguments):
        # The simple compiler starts sooner; the optimising one is for measurements.
        flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"] if self._quick else []
        with open(self._folder / f"broker{node}.log", "ab") as log:
            return subprocess.Popen(
                ["java", "-Xmx1g", *flags, "-cp", f"{self._libs}/*", *arguments],
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            nodes = range(len(self._ports))
            cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", *self._users]
            for formatter in [self._java(n, *tool, "--config", self._config(n)) for n in nodes]:
                formatter.wait()
            for node in nodes:
                self.start(node, wait=False)
            self.wait_until_ready()
            undo.pop_all()
        return self

    def __exit__(self, *_):
        for node in list(self._processes):
            self.kill(node)
        shutil.rmtree(self._folder)

    def start(self, node=0, wait=True):
        self._processes[node] = self._java(node, "kafka.Kafka", self._config(node))
        if wait:
            self.wait_until_ready()

    def kill(self, node=0, how=signal.SIGKILL):
        process = self._processes.pop(node)
        process.send_signal(how)
        process.wait()

    def send_signal(self, node, number):
        self._processes[node].send_signal(number)

    def restart(self, node=0, how=signal.SIGKILL):
        self.kill(node, how)
        self.start(node)

    def wait_until_ready(self):
        """Until every running broker answers and knows of all the others."""
        deadline = time.monotonic() + 180
        for node, process in self._processes.items():
            while not self._serves(node):
                if process.poll() is not None or time.monotonic() > deadline:
                    log = (self._folder / f"broker{node}.log").read_text()
                    raise RuntimeError(f"broker {node} did not start:\n{log[-2000:]}")
                time.sleep(0.1)

    def _serves(self, node):
        try:
            socket.create_connection(("127.0.0.1", self._ports[node])).close()
            address = f"127.0.0.1:{self._ports[node]}"
            admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
            return set(admin.list_topics(timeout=2).brokers) >= set(self._processes)
        except OSError, KafkaException:
            return False


class ContainerCluster:
    """One broker in Docker. It cannot be killed and started again."""

    def __init__(self, quick):
        from testcontainers.community.kafka import KafkaContainer

        self._container = KafkaContainer().with_kraft()
        for name, value in (replication_settings(1) | (QUICK if quick else {})).items():
            self._container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))

    def __enter__(self):
        self._container.start(timeout=120)
        self.address = self._container.get_bootstrap_server()
        return self

    def __exit__(self, *_):
        self._container.stop()


def docker_answers():
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def start_cluster(brokers=1, quick=True, restartable=False, **options):
    """A cluster with an `address`: in Docker where that will do, or else from the jars."""
    plain = brokers == 1 and not restartable and not options
    if plain and docker_answers():
        cluster = ContainerCluster(quick)
    else:
        cluster = LocalCluster(brokers, quick, **options)
    with cluster:
        yield cluster


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with start_cluster(quick=False, port=9092) as running:
            print(f"Apache Kafka is at {running.address}. Ctrl-C stops it and deletes its data.")
            signal.pause()
    except NoBrokerError as missing:
        sys.exit(str(missing))
    except KeyboardInterrupt:
        pass
