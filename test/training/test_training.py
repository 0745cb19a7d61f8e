import shutil
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.cli.main import main
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import MODELS
from posefusion_ros.networks.model_file import Model, find_model, read_description, read_weights


@pytest.mark.parametrize("kind", ["rpr", "fusion"])
def test_a_fine_tuned_model_lands_in_the_site_and_is_preferred(kind, site_path, query_drive, tmp_path):
    site = shutil.copytree(site_path, tmp_path / "site")
    command = ["train", kind, str(query_drive), "--site", str(site), "--steps", "3"]
    assert main(command) == 0
    tuned, shipped = read_weights(find_model(kind, "", site)), read_weights(MODELS / f"{kind}.pt")
    assert 0 < max((tuned[name] - shipped[name]).abs().max() for name in shipped) < 0.01
    assert main(command) == 1, "an existing model is replaced only with --overwrite"


@pytest.mark.parametrize("kind", ["rpr", "fusion"])
def test_a_shipped_model_names_the_command_that_made_it_and_no_path(kind):
    command = read_description(MODELS / f"{kind}.pt", kind)["command"]
    assert command in (MODELS / "README.md").read_text()
    with zipfile.ZipFile(MODELS / f"{kind}.pt") as archive:
        assert not any(b"/posefusion_ros/" in archive.read(name) for name in archive.namelist())


def test_a_damaged_or_mistaken_model_is_refused(tmp_path):
    (tmp_path / "cut.pt").write_bytes((MODELS / "rpr.pt").read_bytes()[:-200])
    with pytest.raises(PosefusionError, match="damaged"):
        read_description(tmp_path / "cut.pt")
    with pytest.raises(PosefusionError, match="model for rpr"):
        read_description(MODELS / "rpr.pt", "fusion")


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(0, 0.999), st.booleans())
def test_a_model_cut_or_changed_anywhere_is_refused_by_name_or_unharmed(tmp_path_factory, share, cut):
    whole, path = bytearray((MODELS / "rpr.pt").read_bytes()), tmp_path_factory.mktemp("model") / "harmed.pt"
    place = int(share * len(whole))
    whole[place] ^= 0xFF
    path.write_bytes(whole[:place] if cut else whole)
    try:
        Model(path, "rpr", "cpu")
    except PosefusionError as error:
        assert "harmed.pt is damaged" in str(error)
    else:
        shipped = read_weights(MODELS / "rpr.pt")
        assert not cut and all(value.equal(shipped[name]) for name, value in read_weights(path).items())
