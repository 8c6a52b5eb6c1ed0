import pytest

from consumers.kafka import CLIENTS, Properties, connect
from consumers.kafka.kafka_python.config import arguments
from consumers.kafka.properties import read_properties
from stream_nb.errors import OptionError

BROKER = "127.0.0.1:9092"  # Each of these tests ends before a connection is made.


@pytest.mark.parametrize(
    "pair",
    [
        "acks=1",
        "request.required.acks=0",
        "topic.request.required.acks=1",
        "auto.offset.reset=latest",
        "topic.auto.offset.reset=earliest",
        "auto.commit.enable=true",
        "enable.auto.commit=true",
        "enable.idempotence=false",
        "isolation.level=read_uncommitted",
        "group.id=other",
        "group.protocol=consumer",
        "transactional.id=mine",
        "partition.assignment.strategy=cooperative-sticky",
        "log_level=0",
    ],
)
def test_a_property_that_would_break_the_guarantee_is_refused(pair):
    with pytest.raises(OptionError, match="exactly-once rests on it"):
        Properties(BROKER, read_properties(None, [pair]))


def test_the_workers_own_values_may_be_repeated():
    given = {"acks": "-1", "isolation.level": "READ_COMMITTED", "enable.auto.commit": "false"}
    assert Properties(BROKER, given).given == {"bootstrap.servers": BROKER}


def test_the_command_line_overrides_the_file(tmp_path):
    file = tmp_path / "kafka.properties"
    file.write_text(
        "\ufeff# a note\n\nmetadata.broker.list = a:1\nsasl.password=p=#q\nclient.id=x\n", "utf-8"
    )
    given = read_properties(file, ["client.id=y"])
    assert Properties(None, given).given == {
        "bootstrap.servers": "a:1",
        "sasl.password": "p=#q",
        "client.id": "y",
    }
    assert Properties("b:2", given).brokers == "b:2"


@pytest.mark.parametrize("line", ["hunter2", "sasl.password: hunter2==", "=hunter2"])
def test_a_malformed_line_is_named_but_not_shown(line, tmp_path):
    (file := tmp_path / "k.properties").write_text(f"client.id=x\n{line}\n")
    with pytest.raises(OptionError, match=r"k\.properties:2: expected KEY=VALUE$"):
        read_properties(file, [])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sasl.password", "hunter2"),
        ("ssl.key.password", "hunter2"),
        ("ssl.key.pem", "hunter2"),
        ("sasl.jaas.config", 'Module required password="hunter2";'),
        ("sasl.oauthbearer.config", "key=hunter2"),
        ("sasl.oauthbearer.client.secret", "hunter2"),
        ("schema.registry.basic.auth.user.info", "ann:hunter2"),
        ("schema.registry.bearer.auth.token", "hunter2"),
        ("schema.registry.url", "https://ann:hunter2@127.0.0.1"),
    ],
)
def test_secrets_are_hidden(name, value):
    properties = Properties(BROKER, {name: value})
    assert "hunter2" not in repr(properties) + properties.redact(f"cannot use {value}")


def test_the_oauth_client_id_is_not_kafkas():
    given = {"sasl.oauthbearer.client.id": "app", "client.id": "mine"}
    assert arguments(Properties(BROKER, given))["client_id"] == "mine"


def test_kafka_python_cannot_log_its_secrets():
    given = {"sasl.password": "hunter2", "ssl.key.password": "hunter2"}
    translated = arguments(Properties(BROKER, given))
    assert translated["sasl_plain_password"] == "hunter2"
    assert "hunter2" not in str(translated)


@pytest.mark.parametrize("client_name", CLIENTS)
@pytest.mark.parametrize("pair", ["sasl.pasword=hunter2", "request.timeout.ms=soon"])
def test_a_mistaken_property_is_named(client_name, pair):
    properties = Properties(BROKER, read_properties(None, [pair]))
    with pytest.raises(OptionError, match=pair.partition("=")[0]) as caught:
        connect(properties, client_name).admin()
    assert "hunter2" not in str(caught.value)


def test_a_missing_certificate_is_named():
    with pytest.raises(OptionError, match=r"ssl\.ca\.location: there is no file nosuch\.pem"):
        Properties("localhost:1", {"ssl.ca.location": "nosuch.pem"})
