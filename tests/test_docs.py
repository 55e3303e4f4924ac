import re
import runpy
import shlex
from pathlib import Path

import pytest

import dynpce as dp
from dynpce.cli.parser import parser
from dynpce.cli.study import Study

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (code := "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)))
}


@pytest.mark.filterwarnings("ignore:the fit explains little")
@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_and_print_finite_results(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[page], page, "exec"), {})
    printed = capsys.readouterr().out
    assert re.search(r"\d", printed) and "inf" not in printed


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_reference_is_current():
    text = runpy.run_path(ROOT / "ci/reference.py")["reference"]()
    assert text == (ROOT / "docs/api.md").read_text(encoding="utf-8"), "run: python3 ci/dev.py reference"
    assert all(f"dp.{name}" in text for name in dp.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_studies_and_links_are_valid(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for line in re.findall(r"^dynpce (\w.*?)(?:#.*)?$", "".join(re.findall(r"```sh\n(.*?)```", text, re.S)), re.M):
        assert parser().parse_args(shlex.split(re.sub(r"\$\w+", "1", line))).command
    for study in re.findall(r"```toml\n(.*?)```", text, re.S):
        inputs = "" if "[inputs" in study else "\n[inputs]\nE = 1"
        (tmp_path / "study.toml").write_text(study + inputs, encoding="utf-8")
        assert Study.read(tmp_path / "study.toml").given
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
