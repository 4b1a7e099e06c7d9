import re
import shutil

from benchmarks import detectors


def test_benchmark_scores_detector_and_ignores_detection_files(scene, tmp_path, capsys):
    shutil.copy(scene / "gt" / "gt.txt", scene / "det" / "det.txt")
    script_path = tmp_path / "empty.py"
    script_path.write_text("def detect(frame): return []")
    detectors.main([str(scene.parent), "--detector", f"{script_path}:detect"])
    output = capsys.readouterr().out
    assert re.search(r"scene +0\.00 ", output)
    assert re.search(r"1080p frame: \d+ ms", output)
