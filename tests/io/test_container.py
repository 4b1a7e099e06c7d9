import pickle
import socket
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler

import av
import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io import container as container_module
from rtl_plugin.io.container import open_container
from rtl_plugin.io.sources import open_sources
from rtl_plugin.io.video_writer import has_writer_tag


def write_video_with_cover_art(path, frame_count):
    """Write a 128x128 cover as video stream 0, and `frame_count` frames of 64x48 as stream 1."""
    with av.open(str(path), "w") as container:
        cover_stream = container.add_stream("mjpeg", 25, width=128, height=128, pix_fmt="yuvj420p")
        if path.suffix == ".mp4":
            cover_stream.disposition = av.stream.Disposition.attached_pic
        video_stream = container.add_stream("libx264", 25, width=64, height=48)
        for stream, count in ((cover_stream, 1), (video_stream, frame_count)):
            for index in range(count):
                frame = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8), "bgr24")
                frame.pts = index
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    if path.suffix == ".mp4":  # FFmpeg stores the cover in `udta`, after the tracks. Move it before them.
        content = path.read_bytes()
        track_offset = content.rindex(b"trak") - 4
        cover_offset = content.rindex(b"udta") - 4
        path.write_bytes(content[:track_offset] + content[cover_offset:] + content[track_offset:cover_offset])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "mov"])
def test_cover_art_is_not_selected(read_times, tmp_path, suffix):
    path = tmp_path / f"v.{suffix}"
    write_video_with_cover_art(path, 30)
    with open_container(path, "v") as video:
        assert video.stream.index == 1
    assert len(read_times(path)) == 30


@pytest.mark.parametrize("content", [b"", b"not a video" * 100])
def test_invalid_file_error_names_file(read_times, tmp_path, content):
    (tmp_path / "v.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"v\.mp4 cannot be opened"):
        read_times(tmp_path / "v.mp4")


def test_non_utf8_tags_are_accepted(make_video, read_times, tmp_path):
    path = make_video(tmp_path / "old.mkv", [np.zeros((32, 32, 3), np.uint8)] * 3)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "café".encode("latin-1")))
    assert len(read_times(path)) == 3
    assert not has_writer_tag(path)


@pytest.mark.parametrize(
    ("name", "codec", "url_name"),
    [("v.webm", "libvpx", "v.webm"), ("v.flv", "libx264", "v.flv"), ("v.mkv", "libx264", "download")],
)
def test_url_with_duration_is_recorded(make_video, start_file_server, tmp_path, name, codec, url_name):
    make_video(tmp_path / name, np.zeros((10, 48, 64, 3), np.uint8), codec=codec).rename(tmp_path / url_name)
    (source,) = open_sources([f"{start_file_server().url}/{url_name}"])
    source = pickle.loads(pickle.dumps(source))
    assert not source.is_live
    assert [frame.time for frame in source.read_frames()] == pytest.approx(np.arange(10) / 25, abs=2e-3)


@pytest.mark.parametrize(
    ("name", "options", "is_live"),
    [
        ("v.mp4", {"movflags": "frag_keyframe+empty_moov"}, True),
        ("v.mp4", {"movflags": "frag_keyframe"}, True),
        ("v.mkv", {"live": "1"}, True),
        ("v.ts", None, True),
        ("v.mp4", {"movflags": "faststart"}, False),
        ("v.mkv", None, False),
    ],
)
def test_container_decides_whether_url_without_size_is_live(
    make_video, make_noise_images, start_http_server, tmp_path, name, options, is_live
):
    path = make_video(tmp_path / name, make_noise_images(30), options=options, codec_options={"g": "10"})

    class StreamHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(path.read_bytes())

    (source,) = open_sources([f"{start_http_server(StreamHandler).url}/{name}"])
    assert source.is_live == is_live
    with closing(source.read_frames()) as frames:
        assert next(frames).load_image().shape == (48, 64, 3)


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_silent_server_error_names_timeout(read_times, monkeypatch, scheme):
    monkeypatch.setattr(container_module, "NETWORK_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(InputError, match=r"respond within 0\.2 s"):
        read_times(f"{scheme}://127.0.0.1:{server.getsockname()[1]}/live")


@pytest.mark.parametrize("url_path", ["v.mp4", "live", "live.m3u8"])
def test_error_and_its_context_contain_no_password(read_times, start_file_server, url_path):
    url = start_file_server().url.replace("//", "//ann:s3cret@")
    with pytest.raises(InputError, match="404") as error_info:
        read_times(f"{url}/{url_path}")
    error = error_info.value
    while error is not None:
        assert "s3cret" not in f"{error} {error!r}"
        error = error.__context__
