import pytest

from toolchains import LANGUAGES

collect_ignore_glob = [] if "python" in LANGUAGES else ["test_python_*.py"]


@pytest.fixture
def run_pass(load):
    """Runs a plugin's pass `probe` on a small model, and returns its report."""
    return lambda plugin, **options: (
        load("graph (x: f32[2]) -> (y) { y = Relu(x) }").optimize(plugin["probe"], options=options).report.passes[0]
    )
