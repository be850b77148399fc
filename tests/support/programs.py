import os
import shutil
import socket

import pytest


def need(program, *folders):
    """The path of a system program. Without it the test is skipped, which CI counts as a failure."""
    path = shutil.which(program, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))
    if not path:
        pytest.skip(f"{program} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
