"""The command line: parse, call, print. Results go to standard output, and all else to standard error."""

from rainforest.cli.commands import main

__all__ = ["main"]
