import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import dynpce as dp

NAME = '<script>alert("$x^$")</script> & 長'


class Parsed(HTMLParser):
    def __init__(self, name):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(name).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_failures_lead_names_stay_text_and_figures_are_right(dynpce, rng):
    law = '{ distribution = "uniform", low = 0, high = 1 }'
    Path("study.toml").write_text(
        f"title = '{NAME}'\n[inputs]\n'{NAME}' = {law}\nb = {law}\nfixed = 2", encoding="utf-8"
    )
    x = rng.random((100, 2))
    y = np.where(x[:, 0] > 0.85, np.nan, x[:, 0] + 2 * x[:, 1])
    dp.io.write_table("all.csv", [NAME, "b", f"={NAME}", "constant"], np.c_[x, y, np.full(100, 3.0)])
    dynpce("fit study.toml all.csv --out s.npz")
    facts = dynpce("report s.npz --out r.html --peak-limit 2.5")
    assert not facts["warnings"] and len(facts["failed"]) == np.isnan(y).sum()
    assert facts["sobol"][f"={NAME}"]["first"] == pytest.approx({NAME: 0.2, "b": 0.8, "fixed": 0})
    assert facts["statistics"][f"={NAME}"]["std"] == pytest.approx(np.sqrt(5 / 12))
    assert facts["exceedance"][f"={NAME}"]["low"] < 1 / 16 < facts["exceedance"][f"={NAME}"]["high"]

    page = Parsed("r.html")
    assert "script" not in page.tags and f"They lie at high values of {NAME}" in page.text
    order = [
        "How far to trust",
        "runs failed",
        "Failed runs",
        "Distributions",
        "against runs",
        "Sobol indices",
        "Inputs",
    ]
    assert re.search(".*".join(order), page.text, re.DOTALL)
    assert all(source.startswith("data:image/svg+xml;base64,") for source in page.sources)
    figures = [ElementTree.fromstring(base64.b64decode(source.partition(",")[2])) for source in page.sources]
    assert any(NAME in "".join(figure.itertext()) for figure in figures)
    assert not any("script" in element.tag for figure in figures for element in figure.iter())


@pytest.mark.filterwarnings("ignore:the fit explains little")
@pytest.mark.parametrize(
    ("noise", "reach", "folds", "verdict"),
    [
        (0, 1, 5, "You can rely"),
        (0.15, 1, 5, "is rough"),
        (3, 1, 5, "Do not rely"),
        (0, 1, 0, "unknown"),
        (0, 0.3, 5, "cover x0 only"),
    ],
)
def test_the_verdict_follows_the_evidence(dynpce, cube, rng, noise, reach, folds, verdict):
    x = reach * cube(1).sample(60, rng=0)
    dp.save(dp.fit_pce(cube(1), x, x[:, 0] + noise * rng.normal(size=60), folds=folds), "s.npz")
    assert verdict in dynpce("report s.npz --out r.html -n 100")["verdict"]


@pytest.mark.parametrize("kind", ["pce", "derived", "from-samples", "exact", "frequencies", "error-modal", "damping"])
def test_what_was_saved_from_python_has_a_report_and_predicts(dynpce, kind):
    path = Path(__file__).parents[1] / f"io/format-1/{kind}.npz"
    facts = dynpce(f"report {path} --out r.html -n 100 --peak-limit 1")
    assert (facts["sobol"] is None) == (kind in ("pce", "derived")) and not facts["warnings"]
    inputs = dp.load(path).inputs
    dp.io.write_table("x.csv", inputs.names, x := inputs.sample(2, rng=0))
    dynpce(f"predict {path} x.csv --out y.npz")
    np.testing.assert_array_equal(np.load("y.npz")["y"], dp.load(path).predict(x))
