"""The `starhull` command. Nothing numeric is imported until a subcommand runs."""

from starhull.cli._main import main

__all__ = ["main"]
