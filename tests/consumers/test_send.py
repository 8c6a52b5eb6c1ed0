import json
import os
from contextlib import closing

import pytest
from click.testing import CliRunner

from consumers import sending
from consumers.cli import program
from consumers.files.readers.reader import json_messages
from consumers.kafka import Properties, connect
from tests.support.round_trip import committed, records_in


@pytest.fixture
def send(cluster, name, tmp_path):
    def invoke(file, content, *options):
        if content is not None:
            (tmp_path / file).write_bytes(content)
        arguments = [str(tmp_path / file), "-b", cluster.address, "--topic", name, *options]
        return CliRunner().invoke(program, ["send", *arguments])

    return invoke


@pytest.fixture
def reader(cluster):
    return connect(Properties(cluster.address))


def test_csv_rows_arrive_typed_and_in_order(send, reader, name, client_name):
    content = b'size,zip,note,label\n1.5,01234,"a, b",x\n2,99999,,y\n'
    assert send("rows.csv", content, "--client", client_name).exit_code == 0
    records = [{k: v for k, v in r.items() if v is not None} for r in records_in(reader, name)]
    assert records == [
        {"size": 1.5, "zip": "01234", "note": "a, b", "label": "x"},
        {"size": 2, "zip": "99999", "label": "y"},
    ]


def test_json_lines_arrive_unchanged_with_their_keys(send, reader, name, opened):
    lines = [b'{"user": {"id": "ann"}}', b'{"user":  {"id": 7}}', b'{"cut', b'{"other": 1}']
    result = send("a.jsonl", b"\n".join(lines), "--key", "user.id", "--partitions", "3")
    assert result.exit_code == 0
    found = {message.value(): message.key() for message in committed(reader, name)}
    assert found == dict(zip(lines, [b"ann", b"7", None, None], strict=True))
    assert len(opened(reader.admin()).describe(name).partitions) == 3


def test_a_column_of_codes_keeps_zeros_that_first_come_late(send, reader, name):
    content = b"zip,n\n" + b"10115,1\n" * 1200 + b"01234,2\n"
    assert send("zips.csv", content, "--category", "zip").exit_code == 0
    assert {record["zip"] for record in records_in(reader, name)} == {"10115", "01234"}


def test_a_key_that_no_record_has_is_refused(send):
    assert 'field "idd"' in send("a.jsonl", b'{"id": 1}\n{"id": 2}\n', "--key", "idd").stderr


def test_a_bad_row_is_named_with_how_many_were_sent(send, reader, name):
    result = send("rows.csv", b"a,label\n1,x\n2,y\n3,x,extra\n4,y\n")
    assert result.exit_code == 1
    assert "line 4" in result.output
    assert "the 2 records before it were sent" in result.output
    assert [record["a"] for record in records_in(reader, name)] == [1, 2]


def test_a_record_that_the_broker_refuses_is_an_error(send, client_name):
    content = json.dumps({"text": "x" * 2_000_000}).encode()
    result = send("big.jsonl", content, "--client", client_name)
    assert result.exit_code == 1
    assert "large" in result.output.lower()


def test_a_missing_file_makes_no_topic(send, reader, name, opened):
    result = send("absent.csv", None)
    assert result.exit_code == 1
    assert "absent.csv: No such file" in result.output
    assert opened(reader.admin()).describe(name) is None


def test_an_empty_file_only_makes_the_topic(send, reader, name, opened):
    assert send("empty", b"", "--partitions", "2").exit_code == 0
    assert len(opened(reader.admin()).describe(name).partitions) == 2


def test_a_line_from_a_pipe_does_not_wait_for_the_next():
    source, sink = os.pipe()
    with (
        open(source),
        open(sink, "wb", 0) as pipe,
        closing(json_messages(f"/dev/fd/{source}")) as read,
    ):
        for line in b'{"a": 1}', b'{"a": 2}':
            pipe.write(line + b"\n")
            assert next(read) == [line]


@pytest.mark.parametrize("rate", [0.5, 50, 1000])
def test_pacing_keeps_every_message_and_the_rate(rate, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(sending, "monotonic", lambda: now[0])
    monkeypatch.setattr(sending, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    sent = []
    for few in sending.paced([list(range(95)), [], list(range(95, 200))], rate):
        assert now[0] == pytest.approx(len(sent) / rate)
        sent += few
    assert sent == list(range(200))
