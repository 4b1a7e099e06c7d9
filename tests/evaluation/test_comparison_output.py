def test_sequence_shorter_than_gap_prints_dashes(run_rtl, scene, tmp_path):
    exit_code, output, _ = run_rtl("compare", scene, "bundled", "--plot", tmp_path / "distances.svg")
    assert exit_code == 0
    assert output.splitlines()[1].split()[3:6] == ["-"] * 3


def test_plot_replaces_only_unchanged_plot(run_rtl, scene, tmp_path):
    plot_path = tmp_path / "distances.svg"
    arguments = ["compare", scene, "random", "--plot", plot_path]
    assert run_rtl(*arguments)[0] == 0
    assert run_rtl(*arguments)[0] == 0
    plot_path.write_text("edited")
    _, output, log = run_rtl(*arguments)
    assert "was modified" in log
    assert output == ""
    assert plot_path.read_text() == "edited"


def test_default_plot_path_keeps_user_file(run_rtl, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "distances.png").write_text("user file")
    assert "choose another --plot" in run_rtl("compare", scene, "random")[2]
    assert (tmp_path / "distances.png").read_text() == "user file"
