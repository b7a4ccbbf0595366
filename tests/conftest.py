import os

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from driver import Tensorcell


@pytest.fixture
def tc(tmp_path):
    """The built command, working in an empty folder."""
    return Tensorcell(tmp_path)
