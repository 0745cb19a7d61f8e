import os

import pytest
from small_hall import simulate

# DDS multicasts by default; nothing that a test starts may leave this machine or meet another run.
os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_LOCALHOST_ONLY="1", ROS_DOMAIN_ID=str(1 + os.getpid() % 100))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def evo_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Importing evo writes its settings there.
    return pytest.importorskip("evo.tools.file_interface")


@pytest.fixture(scope="session")
def mapping_drive(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("drives") / "map", motion="survey", seconds=40.0, rate=5.0)


@pytest.fixture(scope="session")
def query_drive(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("drives") / "query", drive_seed=8, seconds=10.0, stock_changed=0.2)


@pytest.fixture(scope="session")
def site_path(tmp_path_factory, mapping_drive):
    from posefusion_ros.cli.main import main

    path = tmp_path_factory.mktemp("sites") / "hall"
    assert main(["map", str(mapping_drive), "--out", str(path)]) == 0
    return path
