"""The `dynpce` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import dynpce
from dynpce._errors import InputError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="dynpce", description="Polynomial chaos for things that vibrate.")
    parser.add_argument("--version", action="version", version=f"dynpce {dynpce.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    demo = commands.add_parser(
        "demo",
        help="reproduce the two papers",
        description="Reproduce Mai & Sudret (2015) and Serra & Florentin (2023), with their figures.",
        epilog="example: dynpce demo duffing --out figures",
    )
    demo.add_argument("problem", nargs="?", choices=["duffing", "three-mass"], help="both by default")
    demo.add_argument("--out", type=Path, default=Path("dynpce-demo"), metavar="DIR", help="default: %(default)s")
    demo.set_defaults(command=_demo)
    return parser


def _demo(arguments: argparse.Namespace) -> None:
    from dynpce.cli import demo

    demo.run(arguments.problem, arguments.out)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except (InputError, OSError) as error:
        print(f"dynpce: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
