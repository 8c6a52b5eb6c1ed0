"""The code in docs/worker.md and the README's command, run as they are written."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

import pytest

from stream_nb import load
from tests.support.processes import Process, command
from tests.support.traffic import Traffic, encoded
from tests.support.wire import Wire

pytestmark = pytest.mark.kafka

ROOT = Path(__file__).parents[3]
PAGES = "".join((ROOT / page).read_text("utf-8") for page in ("docs/worker.md", "README.md"))
RECORDS = 50


def blocks(language, address):
    text = re.sub("HOST|localhost:9092", address, PAGES).replace("\\\n", "")
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def in_folder(folder, arguments):
    with chdir(folder):
        command(arguments)


def test_each_command_and_the_python_run_in_turn(cluster, tmp_path):
    wire, traffic = Wire(cluster.address), Traffic()
    for topic in ("mail", "mail-mended", "payments", "labelled-payments"):
        wire.create(topic)
        producer = wire.producer(topic)
        for _ in range(RECORDS):
            producer.produce(topic, encoded(traffic.record(labelled=1)))
        producer.flush()
    wire.create("chargebacks")

    lines = re.findall("^stream-nb (.*)", "".join(blocks("sh", cluster.address)), re.MULTILINE)
    for number, line in enumerate(lines):
        arguments = shlex.split(line) + ["--exit-at-end"] * line.startswith("run")
        process = Process(tmp_path / f"{number}.log", in_folder, tmp_path, arguments)
        assert process.wait() == 0, f"{line}\n{process.log}"
        if line.startswith("export"):
            (tmp_path / "spam.20260501T090000Z.nb").hardlink_to(tmp_path / "spam.nb")
    (python,) = blocks("python", cluster.address)
    exec(python, made := {})

    assert made["model"].records == RECORDS
    assert load(tmp_path / "mended.nb").records == 2 * RECORDS
    answered = {topic: len([*wire.read(topic)]) for topic in ("verdicts", "filtered", "scores")}
    assert answered == {"verdicts": RECORDS, "filtered": RECORDS, "scores": 3 * RECORDS}
