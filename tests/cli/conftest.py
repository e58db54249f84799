import pytest

from spark_resample.cli.main import main


@pytest.fixture
def command(spark, capsys):
    """Run the command in the tests' session, and give what it printed."""

    def run(*words):
        capsys.readouterr()
        main([str(word) for word in words])
        return capsys.readouterr()

    return run


@pytest.fixture
def refused(command, capsys):
    """Run a command that must fail, and give its one line."""

    def run(*words, status=2):
        with pytest.raises(SystemExit) as ending:
            command(*words)
        lines = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("[")]
        assert ending.value.code == status and len(lines) == 1 and lines[0].startswith("error: "), lines
        return lines[0]

    return run
