import json
import shlex

import pytest

from dynpce.cli import main


@pytest.fixture
def dynpce(tmp_path, monkeypatch, capsys):
    """dynpce(line) gives a command's JSON; dynpce(line, fails=True), its one line of error."""
    monkeypatch.chdir(tmp_path)

    def call(line, fails=False):
        before = {path: path.read_bytes() for path in tmp_path.glob("*.*") if path.is_file()}
        try:
            status = main([*shlex.split(line), "--json"])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        if not fails:
            return json.loads(out)
        assert before == {path: path.read_bytes() for path in tmp_path.glob("*.*") if path.is_file()}
        (message,) = [line for line in err.splitlines() if not line.startswith("running")]
        return message

    return call
