import pytest


@pytest.fixture
def files_url(tmp_path):
    return f"file://{tmp_path}/queue"
