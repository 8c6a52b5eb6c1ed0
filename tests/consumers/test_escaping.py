"""No name reaches a log or a terminal with its line breaks or escape codes."""

import json
import logging
import subprocess
import sys

import pytest
from click.testing import CliRunner

from consumers.cli import program
from consumers.cli.text_logs import TextFormatter
from consumers.files.report.summary_tables import TextTable
from stream_nb import NaiveBayes

NAME, ESCAPED = "a\nb\x1b[2J", r"a\nb\x1b[2J"


def assert_escaped(text, lines):
    assert ESCAPED in text
    assert [line.isprintable() for line in text.splitlines()] == [True] * lines


def test_the_log_escapes_fields_and_paths(tmp_path):
    records = [{NAME: 1, "label": "x"}, {"other": 1}]
    (tmp_path / NAME).write_text("\n".join(map(json.dumps, records)))
    command = ["learn", tmp_path / NAME, "--save", tmp_path / f"{NAME}.nb", "--skip-bad-rows"]
    ended = subprocess.run(
        [sys.executable, "-m", "consumers", *command], capture_output=True, text=True, check=True
    )
    assert_escaped(ended.stderr, 3)
    assert ended.stderr.count(ESCAPED) == 3


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        (["inspect", NAME], 1),
        (["inspect", f"{NAME}.absent"], 1),
        (["evaluate", NAME], 1),
        (["evaluate", NAME, "--text", NAME, "--numeric", NAME], 1),
        (["learn", NAME, "--save", f"{NAME}.absent/model.nb"], 1),
        (["inspect", "model.nb", NAME], 4),
    ],
)
def test_an_error_escapes_what_it_names(tmp_path, monkeypatch, arguments, lines):
    monkeypatch.chdir(tmp_path)
    (tmp_path / NAME).write_text(f'x,"{NAME}"\n1,2\n')
    result = CliRunner().invoke(program, arguments, catch_exceptions=False, color=True)
    assert result.exit_code
    assert_escaped(result.stderr, lines)


def test_inspect_escapes_fields_and_words(tmp_path):
    model = NaiveBayes(category=NAME).fit([{NAME: NAME}, {NAME: "b"}], ["x", "y"])
    model.save(tmp_path / "model.nb")
    text = CliRunner().invoke(program, ["inspect", str(tmp_path / "model.nb")], color=True).stdout
    assert f"{ESCAPED}={ESCAPED}" in text
    assert text.replace("\n", "").isprintable()


def test_a_table_is_escaped_and_still_aligned():
    text = str(TextTable(NAME, ["class", "n"], [[NAME, "1"], ["b", "22"]]))
    assert_escaped(text, 4)
    assert len(set(map(len, text.splitlines()[1:]))) == 1


def test_a_traceback_keeps_its_lines():
    error = ValueError("\x1b[2J")
    record = logging.makeLogRecord({"msg": NAME, "exc_info": (ValueError, error, None)})
    assert_escaped(TextFormatter().format(record), 2)
