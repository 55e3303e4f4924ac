"""`dynpce demo`."""

from __future__ import annotations

from pathlib import Path

from dynpce.cli import demo
from dynpce.cli.commands import Result


def main(problem: str | None, out: Path) -> Result:
    demo.run(problem, out)
    return {}, f"The figures are in {out.resolve()}"
