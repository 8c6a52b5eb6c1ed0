import pytest
from click.testing import CliRunner

from consumers.cli import program


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def cli(*arguments, code=0, stdin=None):
        words = [word for each in arguments for word in str(each).split()]
        result = CliRunner().invoke(program, words, stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return cli
