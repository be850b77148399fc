"""The command line's log. It is written in `runtime`, since a worker's child processes write it too."""

from mailq.runtime.logs import include_app, start

__all__ = ["include_app", "start"]
