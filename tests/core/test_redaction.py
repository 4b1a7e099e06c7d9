from io import StringIO
from pathlib import PurePath

import pytest

from rtl_plugin.core.redaction import RedactingWriter, find_passwords, redact_credentials


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cannot open rtsp://ann:s3cret@camera/live", "cannot open rtsp://ann:***@camera/live"),
        ("'rtsp:/ann:s3/c@ret@camera'", "'rtsp:/ann:***@camera'"),
        ("http://camera/video?user=ann&password=s3cret&fps=5", "http://camera/video?user=ann&password=***&fps=5"),
        ("http://camera/live?token=s3cret", "http://camera/live?token=***"),
    ],
)
def test_url_password_is_replaced(text, expected):
    assert redact_credentials(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"source":"12:30@door","frame":1,"class":"a@b"}',
        "https://example.com/owner/model@main",
        "tcp://127.0.0.1:8786",
        "mAP@0.5: 71.2, key=value",
    ],
)
def test_text_without_password_is_unchanged(text):
    assert redact_credentials(text) == text


@pytest.mark.parametrize("quote_argument", [str, repr, lambda argument: str(PurePath(argument))])
@pytest.mark.parametrize(
    "arguments",
    [
        ["ann:s3cret@camera/live"],
        ["rtsp:ann:s3cret@camera"],
        ["rtsp;//ann;s3cret@camera"],
        ["rtsp:\\\\ann:s3\\cret@camera"],
        ['"rtsp://ann:s3"cret@camera"'],
        ["--labels=rtsp://ann:s3 //cret@camera"],
        ["rtsp://ann:s3cret192.168.0.9/live"],
        ["rtsp://ann:s3cret:554/live"],
        ["rtsp://s3cret@camera"],
        ["rtsp://ann:s3", "cret@camera"],
        ["rtsp://ann:", "s3cret@camera"],
        ["rtsp://ann:s3cret", "@camera"],
    ],
)
def test_password_in_mistyped_argument_is_replaced(arguments, quote_argument):
    text = redact_credentials(" ".join(map(quote_argument, arguments)), find_passwords(arguments))
    assert "s3" not in text
    assert "cret" not in text


@pytest.mark.parametrize(
    "argument", ["clip@2x.mp4", "C:\\footage\\ann@work.mp4", "detector.py:detect", "tcp://127.0.0.1:8786", "[::1]:80"]
)
def test_ordinary_argument_has_no_password(argument):
    assert find_passwords([argument]) == []


def test_existing_path_has_no_password(tmp_path):
    path = tmp_path / "12:30@door.mp4"
    path.touch()
    assert find_passwords([str(path)]) == []


def test_numeric_password_does_not_alter_numbers():
    stream = StringIO()
    writer = RedactingWriter(stream, find_passwords(["rtsp://ann:1234@camera"]))
    print('{"frame":1234}', "ann:1234@camera", file=writer, flush=True)
    assert stream.getvalue() == '{"frame":1234} ann:***@camera\n'
