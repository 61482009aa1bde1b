"""The arguments of the commands that make and read records."""

from argparse import ArgumentParser
from collections.abc import Callable


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    """`command` takes a name and a summary."""
