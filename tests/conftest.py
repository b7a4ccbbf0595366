import os

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from driver import Tensorcell


@pytest.fixture
def tc(tmp_path):
    """The built command, working in an empty folder."""
    return Tensorcell(tmp_path)


@pytest.fixture
def load(tmp_path):
    """Returns the package's model for a text. Tests of the command alone do not need the package."""
    import tensorcell

    def load(text):
        (tmp_path / "model.tcg").write_text(text)
        return tensorcell.load(tmp_path / "model.tcg")

    return load
