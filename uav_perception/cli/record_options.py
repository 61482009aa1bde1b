"""The arguments of the commands that make and read records."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

_VERDICTS = ("drone", "bird", "airplane", "helicopter", "nothing", "none")


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    """`command` takes a name and a summary."""
    add = command("record", "save every raw input from the live topics as an MCAP bag").add_argument
    add("--site", type=Path, metavar="FILE", help="whose topics to save; default: the example")
    add("--out", type=Path, metavar="BAG", required=True, help="the bag folder to make")
    add("--seconds", type=_seconds, default=0.0, metavar="N", help="default: until Ctrl-C")

    incidents = command("incidents", "search, mark and export the incident record")
    _add_record(incidents, None)
    _add_search(incidents)
    tasks = incidents.add_subparsers(dest="task", metavar="TASK", help="default: list")

    def task(name: str, summary: str, *, one: bool = True) -> ArgumentParser:
        parser = tasks.add_parser(name, help=summary, description=summary)
        if one:
            parser.add_argument("id", type=int, metavar="ID", help="as `incidents` lists it")
        _add_record(parser, SUPPRESS)
        return parser

    _add_search(task("list", "list incidents, the newest first", one=False), SUPPRESS)
    task("export", "write a report, a table, a path, or all with the evidence").add_argument(
        "--out", type=Path, metavar="FILE", required=True, help=".html, .csv, .geojson or .zip"
    )
    task("pin", "keep an incident for good")
    task("unpin", "let retention delete it again")
    task("note", "add a note").add_argument("text", metavar="TEXT")
    task("verdict", "say what it really was").add_argument("verdict", choices=_VERDICTS)
    task("dataset", "write the verdicts as a data set for `train`", one=False).add_argument(
        "--out", type=Path, metavar="DIR", required=True, help="a new folder"
    )


def _add_record(parser: ArgumentParser, default: str | None) -> None:
    """These may stand before the task or after it."""
    add = partial(parser.add_argument, default=default)
    add("--site", type=Path, metavar="FILE", help="needed if it sets `record.folder`")
    add("--exercise", action="store_true", help="use the latest simulation's or replay's record")
    add("--record", type=Path, metavar="DIR", help="use the record in this folder")


def _add_search(parser: ArgumentParser, default: str | None = None) -> None:
    add = partial(parser.add_argument, default=default)
    add("--search", metavar="TEXT", help="words in the zones, sensors, label, verdict or notes")
    add("--level", choices=["alarm", "caution", "coverage"])
    add("--since", type=_moment, metavar="TIME", help="as in 2027-05-01 or 2027-05-01T14:30; UTC")
    add("--until", type=_moment, metavar="TIME")
    add("--pinned", action="store_true", help="only pinned incidents")
    add("--limit", type=int, metavar="N", help="how many, up to 1000 (default 50)")
    add("--offset", type=int, metavar="N", help="how many to skip")
    add("--json", action="store_true", help="print a JSON line for each")


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(text)) <= 1e6:
            return seconds
    raise ArgumentTypeError(f"{text!r} is not a positive number")


def _moment(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text.removesuffix("Z"))
        return round(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() * 1e6) * 1000
    except ValueError:
        raise ArgumentTypeError("write a time as in 2027-05-01 or 2027-05-01T14:30") from None
