"""`manage.py mailq ...`: any mailq command, with Django set up."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from mailq.cli import cli
from mailq.django.sandbox import under_test


class Command(BaseCommand):  # type: ignore[misc]
    help = "Runs a mailq command, such as worker or status."
    requires_system_checks = ()

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER, help="The command and its options.")

    def run_from_argv(self, argv: list[str]) -> None:
        # Django has acted on these two by now. All else, --help included, is mailq's to read.
        djangos = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        djangos.add_argument("--settings")
        djangos.add_argument("--pythonpath")
        _run(djangos.parse_known_args(argv[2:])[1])

    def handle(self, *args: str, **options: Any) -> None:
        """For `call_command`, which must return to its caller."""
        try:
            with (
                redirect_stdout(options.get("stdout") or sys.stdout),
                redirect_stderr(options.get("stderr") or sys.stderr),
            ):
                _run(args)
        except SystemExit as end:
            if end.code:
                raise CommandError(f"mailq ended with status {end.code}", returncode=end.code) from None


def _run(arguments: Sequence[str]) -> None:
    if under_test() and _command(arguments) == "worker":
        arguments = [*arguments, "--pool", "thread"]  # a child process would find the real database and relay
    cli.main(["--app", "mailq.django.setup", *arguments], prog_name="manage.py mailq")


def _command(arguments: Sequence[str]) -> str | None:
    return next((word for word in arguments if word in cli.list_commands(cli.context_class(cli))), None)
