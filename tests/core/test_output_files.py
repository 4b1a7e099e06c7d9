import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.core.output_files import check_output_path, record_output, write_output


def write_text(path, text, command="export"):
    with write_output(path, command) as temporary_path:
        temporary_path.write_text(text)


def test_unchanged_output_is_replaced(tmp_path):
    write_text(tmp_path / "model", "first")
    write_text(tmp_path / "model", "second")
    assert (tmp_path / "model").read_text() == "second"


def test_unrecorded_file_is_kept(tmp_path):
    (tmp_path / "model").write_text("user")
    with pytest.raises(InputError, match="not a recorded output"):
        write_text(tmp_path / "model", "new")
    assert (tmp_path / "model").read_text() == "user"


def test_modified_output_is_kept(tmp_path):
    write_text(tmp_path / "model", "first")
    (tmp_path / "model").write_text("final")
    with pytest.raises(InputError, match="was modified"):
        write_text(tmp_path / "model", "new")
    assert (tmp_path / "model").read_text() == "final"


def test_output_of_another_command_is_kept(tmp_path):
    write_text(tmp_path / "model", "first", command="fit")
    with pytest.raises(InputError, match="not a recorded output"):
        write_text(tmp_path / "model", "new")


def test_file_created_during_write_is_kept(tmp_path):
    with pytest.raises(InputError), write_output(tmp_path / "model", "export") as temporary_path:
        temporary_path.write_text("new")
        (tmp_path / "model").write_text("user")
    assert (tmp_path / "model").read_text() == "user"


def test_dangling_symlink_is_kept(tmp_path):
    (tmp_path / "model").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="not a recorded output"):
        check_output_path(tmp_path / "model", "export")


@pytest.mark.parametrize("relative_path", ["train/1.jpg", "train/added.jpg", "notes.txt"])
def test_directory_with_user_change_is_refused(tmp_path, relative_path):
    directory = tmp_path / "crops"
    (directory / "train").mkdir(parents=True)
    (directory / "train/1.jpg").write_text("crop")
    record_output(directory, "crops")
    (directory / "train/.DS_Store").write_text("view settings")
    check_output_path(directory, "crops")
    (directory / relative_path).write_text("user")
    with pytest.raises(InputError, match="was modified"):
        check_output_path(directory, "crops")
