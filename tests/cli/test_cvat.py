import zipfile

import pytest


@pytest.fixture
def result_path(tmp_path):
    """A result with the unnamed classes 0 and 2."""
    path = tmp_path / "clip.txt"
    path.write_text("1,0,11.5,21,30,60,0.2,0,-1,-1\n1,7,101,1,20,50,0.8,2,-1,-1\n3,0,13,21,30,60,0,0,-1,-1\n")
    return path


def read_zip_lines(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode().splitlines() for name in archive.namelist()}


def test_zip_has_flagged_tracks_with_classes_from_csv(run_rtl, result_path):
    result_path.write_text(result_path.read_text().replace("0.8,2", "0.8,0").replace(",0,-1,-1", ",-1,-1,-1"))
    csv_text = "frame,id,class,x1,y1,x2,y2\n1,0,person,10.5,20,40.5,80\n1,7,'=car,100,0,120,50\n"
    result_path.with_suffix(".csv").write_text(csv_text)
    status, stdout, _ = run_rtl("cvat", result_path, "--names", "person=walker")
    assert status == 0
    assert "=car, walker" in stdout
    assert read_zip_lines(result_path.with_suffix(".cvat.zip")) == {
        "gt/gt.txt": [
            "1,1,11.50,21.00,30.00,60.00,1,2,1",
            "1,8,101.00,1.00,20.00,50.00,1,1,1",
            "3,1,13.00,21.00,30.00,60.00,1,2,1",
        ],
        "gt/labels.txt": ["=car", "walker"],
    }


def test_numbered_classes_require_names(run_rtl, result_path):
    assert "none for 0, 2: give them as --names" in run_rtl("cvat", result_path)[2]
    assert "one of 0, 2" in run_rtl("cvat", result_path, "--names", "1=car")[2]
    assert run_rtl("cvat", result_path, "--names", "0=person,2=car")[0] == 0


def test_unchanged_output_is_replaced(run_rtl, result_path):
    run_rtl("cvat", result_path, "--names", "fish")
    assert run_rtl("cvat", result_path, "--names", "bird")[0] == 0
    assert read_zip_lines(result_path.with_suffix(".cvat.zip"))["gt/labels.txt"] == ["bird"]


@pytest.mark.parametrize("was_written_by_rtl", [False, True])
def test_user_file_is_not_replaced(run_rtl, result_path, was_written_by_rtl):
    if was_written_by_rtl:
        run_rtl("cvat", result_path, "--names", "fish")
    output_path = result_path.with_suffix(".cvat.zip")
    output_path.write_text("user data")
    status, _, stderr = run_rtl("cvat", result_path, "--names", "bird")
    assert status == 1
    assert "choose another --out" in stderr
    assert output_path.read_text() == "user data"
