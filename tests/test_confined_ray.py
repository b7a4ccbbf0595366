"""The guard that keeps the tests and the benchmark of the Ray stages off the network. Ray is never imported here."""

import sys

import pytest

import confined_ray


@pytest.fixture
def confined(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr("socket.if_nameindex", lambda: [(1, "lo")])
    for name, value in (confined_ray.VARIABLES | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    (tmp_path / confined_ray.BOOTSTRAP[0]).write_text(confined_ray.BOOTSTRAP[1])
    assert not confined_ray.faults()


@pytest.mark.parametrize("lacking", [*confined_ray.VARIABLES, "home", "eth0"])
def test_ray_is_not_started_unless_every_measure_holds(confined, monkeypatch, tmp_path, lacking):
    if lacking == "home":
        (tmp_path / confined_ray.BOOTSTRAP[0]).unlink()
    elif lacking == "eth0":
        monkeypatch.setattr("socket.if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    else:
        monkeypatch.delenv(lacking)
    with pytest.raises(RuntimeError, match=f"not started.*{lacking}"), confined_ray.cluster({}):
        pass
