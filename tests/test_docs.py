import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (code := "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)))
}


@pytest.mark.filterwarnings("ignore:the fit explains little")
@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_and_print_finite_results(page, capsys):
    exec(compile(EXAMPLES[page], page, "exec"), {})
    printed = capsys.readouterr().out
    assert re.search(r"\d", printed) and "inf" not in printed
