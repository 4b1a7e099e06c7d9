import logging
import sys

import pytest

from rtl_plugin import __version__
from rtl_plugin.cli import COMMAND_SUMMARIES, demo

# Never opened: each test that uses this URL fails before a source is read.
URL_WITH_PASSWORD = "rtsp://ann:s3cret@127.0.0.1/live"


@pytest.mark.parametrize("command", COMMAND_SUMMARIES)
def test_every_command_has_help(run_rtl, command):
    exit_code, stdout, _ = run_rtl(command, "--help")
    assert exit_code == 0
    assert f"usage: rtl {command}" in stdout


def test_version_option_prints_package_version(run_rtl):
    assert run_rtl("--version") == (0, f"rtl-plugin {__version__}\n", "")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("trak", "did you mean 'track'"),
        ("track", "required: SOURCE"),
        ("track missing.mp4", "missing.mp4 does not exist"),
        ("track scene/img1/000001.jpg", "pass its directory"),
        ("track scene/det/det.txt", "--detections"),
        ("track scene --fps fast", "invalid float"),
        ("track scene --fps 0", "--fps must be"),
        ("track scene --detect-fps nan", "--detect-fps must be"),
        ("track scene --detector-size 99999", "exceeds the limit"),
        ("track scene --detector-size 720", "come from files"),
        ("track scene --detector json:loads --detector-size 720 --detect-fps 0", "has no effect on a function"),
        ("demo --out -", "takes a path"),
        ("crops scene --out -", "takes a path"),
        ("track scene --jobs 0", "--jobs must be"),
        ("track scene --memory -1", "memory is -1"),
        ("track scene --config papr", "did you mean 'paper'"),
        ("track scene --embedder missing.onnx", "missing.onnx"),
        ("track scene --detector missing.onnx", "missing.onnx"),
        ("track scene --detector missing.py:find", "missing.py"),
        ("track scene --detections missing.txt", "missing.txt does not exist"),
        ("track scene --detections scene/seqinfo.ini", "seqinfo.ini"),
        ("track scene --labels missing.txt", "missing.txt does not exist"),
        ("track scene --labels scene/det/det.txt", "line 1: id -1 is negative"),
        ("track scene --classes car", "no class 'car'"),
        ("track scene --device tpu", "tpu"),
        ("eval missing runs", "missing does not exist"),
        ("eval scene/img1 runs", "no MOTChallenge sequence"),
    ],
)
def test_user_error_prints_one_line_and_fails(run_rtl, scene, monkeypatch, command_line, message):
    monkeypatch.chdir(scene.parent)
    exit_code, stdout, stderr = run_rtl(*command_line.split())
    assert exit_code in (1, 2)
    assert stdout == ""
    assert message in stderr
    assert stderr.count("\n") == 1
    assert ".py, line" not in stderr


@pytest.mark.parametrize(
    ("module_name", "command_line", "extra"),
    [
        ("trackeval", "demo", "eval"),
        ("transformers", "track scene/img1 --fps 25 --detect-fps 1", "detect"),
        ("distributed", "track scene --cluster tcp://127.0.0.1:1", "cluster"),
    ],
)
def test_missing_extra_error_shows_install_command(run_rtl, scene, monkeypatch, module_name, command_line, extra):
    monkeypatch.chdir(scene.parent)
    monkeypatch.setitem(sys.modules, module_name, None)
    exit_code, _, stderr = run_rtl(*command_line.split())
    assert exit_code == 1
    assert f'pip install ".[{extra}]"' in stderr


@pytest.mark.parametrize(
    "arguments",
    [
        [URL_WITH_PASSWORD],
        ["track", "scene", "--jsonl", URL_WITH_PASSWORD],
        ["track", "scene", "--fps", URL_WITH_PASSWORD],
        ["track", "scene", "--labels", URL_WITH_PASSWORD],
        ["track", f" {URL_WITH_PASSWORD}"],
        ["track", URL_WITH_PASSWORD.removeprefix("rtsp://")],
        ["track", "scene", "--jsonl", URL_WITH_PASSWORD.removeprefix("rtsp://")],
        ["eval", URL_WITH_PASSWORD, "runs"],
    ],
)
def test_usage_error_omits_password(run_rtl, scene, monkeypatch, arguments):
    monkeypatch.chdir(scene.parent)
    exit_code, stdout, stderr = run_rtl(*arguments)
    assert exit_code in (1, 2)
    assert "ann:***@" in stderr
    assert "s3cret" not in stdout + stderr


def test_output_log_and_traceback_omit_password(run_rtl, monkeypatch):
    def run_command(args):
        print(args.out)
        logging.getLogger("rtl_plugin.demo").warning(args.out)
        raise RuntimeError(args.out)

    monkeypatch.setattr(demo, "run_command", run_command)
    exit_code, stdout, stderr = run_rtl("demo", "--out", "ann:s3cret@camera")
    assert exit_code == 1
    assert stdout == "ann:***@camera\n"
    assert stderr.startswith("warning: ann:***@camera\nTraceback")
    assert stderr.endswith("RuntimeError: ann:***@camera\n")
