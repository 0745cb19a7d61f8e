"""The live tests share one set of node processes, so every fault is also followed by recovery without a restart."""

import pytest

from posefusion_ros.drives.opening import open_drive
from posefusion_ros.evaluation.replay.processes import isolated_environment


def fingerprint(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]}


@pytest.fixture(scope="session")
def shared_rig(site_path, query_drive, tmp_path_factory):
    from live_rig import NODES, Rig

    before = fingerprint(site_path)
    with isolated_environment() as environment:
        rig = Rig(site_path, open_drive(query_drive), tmp_path_factory.mktemp("nodes"), environment)
        try:
            rig.start(*NODES)
            yield rig
        finally:
            rig.close()
    assert fingerprint(site_path) == before, "localizing wrote to the Site"


@pytest.fixture
def rig(shared_rig):
    """Tracking at the drive's start. Afterwards the nodes must all be alive, and must have published no wrong pose."""
    from live_rig import NODES

    rig = shared_rig
    rig.start(*(name for name in NODES if name not in rig.processes))
    rig.cut_to(0)
    rig.settle()
    first = len(rig.published_stamps)
    yield rig
    for node in rig.processes.values():
        assert node.process.poll() is None, node.log.read_text()
    assert rig.errors(rig.published_stamps[first:])[0].max(initial=0) < 0.25
