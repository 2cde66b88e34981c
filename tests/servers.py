"""A real rsyslog, a real OpenSearch and librdkafka's mock cluster, on free loopback ports.

SIEMGUARD_ELASTICSEARCH, a URL, puts a running Elasticsearch in OpenSearch's place. Its API key goes
in SIEMGUARD_ELASTICSEARCH_KEY and its certificate's path in SIEMGUARD_ELASTICSEARCH_CA. The tests
replace siemguard's template there, so it must be a cluster made for testing. SIEMGUARD_KAFKA,
a `host:port`, does the same for a broker, which must create topics with four partitions on demand.
"""

import json
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import confluent_kafka
import pytest

from tests import needs

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.02)
    return value


def certificate(directory):
    """A self-signed certificate for the loopback address, and its key."""
    paths = directory / "certificate.pem", directory / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", f"subjectAltName=IP:{LOOPBACK}", "-out", paths[0], "-keyout", paths[1]]
    command = [needs.program("openssl"), *options.split(), *names]
    subprocess.run(command, check=True, capture_output=True)
    return paths


class _Server:
    """Keeps its ports and its data when it is stopped and started again."""

    def __init__(self):
        # Not under pytest's directory, which only its owner may enter.
        self.directory = Path(tempfile.mkdtemp(prefix="siemguard-server-"))
        self._process = None

    def __enter__(self):
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.directory)

    def start(self):
        log = self.directory / "server.log"
        command = [needs.program("setpriv"), "--pdeathsig", "KILL", *self._command]
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

        def is_up():
            assert self._process.poll() is None, log.read_text()[-4000:]
            with suppress(OSError, HTTPException):
                return self._answers()

        eventually(is_up, 240)

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


_RSYSLOG = """
global(defaultNetstreamDriverCAFile="{certificate}" defaultNetstreamDriverCertFile="{certificate}"
       defaultNetstreamDriverKeyFile="{key}" workDirectory="{directory}")
module(load="imudp")
module(load="imtcp")
input(type="imudp" address="127.0.0.1" port="{udp}")
input(type="imtcp" address="127.0.0.1" port="{tcp}")
input(type="imtcp" address="127.0.0.1" port="{tls}"
      streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="anon")
template(name="parsed" type="string" string="%syslogseverity-text% %app-name% %msgid% %msg%\\n")
if $inputname != "rsyslogd" then action(type="omfile" file="{directory}/received" template="parsed")
"""


class Rsyslog(_Server):
    def _prepare(self):
        self._ports = {scheme: free_port() for scheme in ("udp", "tcp", "tls")}
        self.ca_file, key = certificate(self.directory)
        self._received, config = self.directory / "received", self.directory / "rsyslog.conf"
        places = {"certificate": self.ca_file, "key": key, "directory": self.directory}
        config.write_text(_RSYSLOG.format(**places, **self._ports))
        self._command = [needs.program("rsyslogd"), "-n", "-iNONE", "-f", config]
        self.clear()

    def _answers(self):
        for scheme in ("tcp", "tls"):
            socket.create_connection((LOOPBACK, self._ports[scheme])).close()
        return True

    def output(self, scheme="tcp"):
        """An entry of `outputs`."""
        trust = {"ca_file": str(self.ca_file)} if scheme == "tls" else {}
        return {"type": "syslog", "url": f"{scheme}://{LOOPBACK}:{self._ports[scheme]}", **trust}

    def clear(self):
        self._received.write_text("")

    def records(self):
        """Severity, application, message id and body, as rsyslog parsed them, since `clear`."""
        return [line.split(" ", 3) for line in self._received.read_text().split("\n")[:-1]]

    def events(self):
        return [json.loads(body) for *_, body in self.records()]


# It starts sooner with few modules, and with Java's quick compiler alone.
_MODULES = ("ingest-common", "lang-mustache", "lang-painless", "mapper-extras", "transport-netty4")
_JVM = """
-Xms512m
-Xmx512m
-XX:+UseSerialGC
-XX:TieredStopAtLevel=1
-Djava.io.tmpdir={directory}
-javaagent:agent/opensearch-agent.jar
"""


class OpenSearch(_Server):
    _access, _headers, _tls = {}, {}, None

    def _prepare(self):
        prefix = Path(os.environ.get("SIEMGUARD_OPENSEARCH", "/opt/opensearch"))
        if not (installed := prefix / "libexec/opensearch").is_dir():
            needs.missing(f"OpenSearch is not in {prefix}; set SIEMGUARD_OPENSEARCH")
        port, home = free_port(), self.directory
        self.url = f"http://{LOOPBACK}:{port}"
        for part in ("agent", "bin", "config", "lib", *(f"modules/{name}" for name in _MODULES)):
            shutil.copytree(installed / part, home / part)  # it writes to its own home
        (home / "config/jvm.options").write_text(_JVM.format(directory=home))
        settings = {
            "discovery.type": "single-node",
            "network.host": LOOPBACK,
            "http.port": port,
            "transport.port": free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }
        (home / "config/opensearch.yml").write_text(json.dumps(settings))
        self._command = [
            "env",
            f"OPENSEARCH_JAVA_HOME={prefix}/lib/jvm",
            f"OPENSEARCH_TMPDIR={home}",
            home / "bin/opensearch",
        ]
        if os.geteuid() == 0:  # it refuses to run as root
            for path in (home, *home.rglob("*")):
                os.chown(path, 65534, 65534)
            self._command[:0] = ["--reuid=65534", "--regid=65534", "--clear-groups"]

    def _answers(self):
        return self.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")

    def request(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {"content-type": "application/json", **self._headers}
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=self._tls))
        try:
            with opener.open(Request(self.url + path, data, headers, method=method), None, 60) as r:
                return json.load(r)
        except HTTPError as error:
            error.add_note(error.read().decode())
            raise

    def output(self):
        """An entry of `outputs`, with a namespace that no other test has."""
        namespace = f"test{uuid.uuid4().hex[:12]}"
        return {"type": "elasticsearch", "url": self.url, "namespace": namespace, **self._access}

    def search(self, index, body):
        self.request("POST", f"/{index}/_refresh")
        return self.request("POST", f"/{index}/_search", body)

    def events(self, output, stream="*"):
        """What an entry from `output` has been sent, in no order."""
        index = f"logs-siemguard.{stream}-{output['namespace']}*"
        return [hit["_source"] for hit in self.search(index, {"size": 10_000})["hits"]["hits"]]


class Elasticsearch(OpenSearch):
    """One that someone else runs."""

    def _prepare(self):
        self.url, self._access = os.environ["SIEMGUARD_ELASTICSEARCH"].rstrip("/"), {}
        if key := os.environ.get("SIEMGUARD_ELASTICSEARCH_KEY"):
            self._access["api_key"] = {"env": "SIEMGUARD_ELASTICSEARCH_KEY"}
            self._headers = {"authorization": f"ApiKey {key}"}
        if ca_file := os.environ.get("SIEMGUARD_ELASTICSEARCH_CA"):
            self._access["ca_file"] = ca_file
            self._tls = ssl.create_default_context(cafile=ca_file)

    def start(self):
        self._answers()

    def stop(self):
        pytest.skip("the tests did not start this Elasticsearch, so they do not stop it")


def search_server():
    return Elasticsearch() if os.environ.get("SIEMGUARD_ELASTICSEARCH") else OpenSearch()


class Kafka:
    """The mock cluster lives as long as this object. It keeps 5 MB of each partition."""

    PARTITIONS = 4

    def __init__(self):
        if broker := os.environ.get("SIEMGUARD_KAFKA"):
            self._producer = confluent_kafka.Producer({"bootstrap.servers": broker})
        else:
            self._producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
            (mock,) = self._producer.list_topics(timeout=10).brokers.values()
            broker = f"{mock.host}:{mock.port}"
        self._broker = broker

    def output(self):
        """An entry of `outputs`, with a new topic."""
        topic = f"test{uuid.uuid4().hex[:12]}"
        eventually(lambda: self._producer.list_topics(topic, 10).topics[topic].partitions)
        return {"type": "kafka", "brokers": [self._broker], "topic": topic}

    def input(self):
        """An entry of `inputs`, with a new topic and a group that soon misses a dead worker."""
        entry = self.output()
        options = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 300}
        return entry | {"group": entry["topic"], "options": options}

    def produce(self, entry, values, partition=0):
        for value in values:
            self._producer.produce(entry["topic"], value, partition=partition)
        assert not self._producer.flush(30)

    @contextmanager
    def _consumer(self, entry):
        settings = {"bootstrap.servers": self._broker, "group.id": entry.get("group", "reader")}
        settings |= {"enable.auto.commit": False, "enable.partition.eof": True}
        consumer = confluent_kafka.Consumer(settings | {"fetch.wait.max.ms": 10})
        partitions = [
            confluent_kafka.TopicPartition(entry["topic"], number, confluent_kafka.OFFSET_BEGINNING)
            for number in range(self.PARTITIONS)
        ]
        with closing(consumer):
            yield consumer, partitions

    def committed(self, entry):
        """The group's offset in each partition, or 0."""
        with self._consumer(entry) as (consumer, partitions):
            return [max(each.offset, 0) for each in consumer.committed(partitions, 30)]

    def messages(self, entry):
        with self._consumer(entry) as (consumer, partitions):
            consumer.assign(partitions)
            found, ends = [], set()
            while len(ends) < self.PARTITIONS:
                message = consumer.poll(30)
                ends.add(message.partition()) if message.error() else found.append(message)
            return found

    def events(self, entry):
        return [json.loads(message.value()) for message in self.messages(entry)]
