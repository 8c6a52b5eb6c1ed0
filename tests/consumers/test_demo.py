import re
import subprocess
import sys

from click.testing import CliRunner

from consumers.cli import program


def assert_it_learned(output):
    shares = [float(each) for each in re.findall(r"([\d.]+)%", output)]
    assert shares[0] < 60 < 70 < shares[-1]
    assert len(re.findall(r"offset \d+\): \w+, confidence", output)) == 3


def test_the_demo_needs_no_broker():
    command = [sys.executable, "-m", "consumers", "demo"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert_it_learned(ended.stdout)
    assert [line for line in ended.stderr.splitlines() if "compiling" not in line] == []


def test_the_demo_runs_on_a_cluster(cluster, client_name):
    result = CliRunner().invoke(program, ["demo", "-b", cluster.address, "--client", client_name])
    assert result.exit_code == 0, result.output
    assert_it_learned(result.stdout)


def test_kafka_python_needs_a_cluster():
    result = CliRunner().invoke(program, ["demo", "--client", "kafka-python"])
    assert result.exit_code == 2
    assert "give -b" in result.output
