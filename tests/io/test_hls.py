from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.frames import IncompleteSourceError
from rtl_plugin.io.hls import HlsDownloader
from rtl_plugin.io.sources import open_sources

MASTER_PLAYLIST = """#EXTM3U
#EXT-X-STREAM-INF:BANDWIDTH=1000,RESOLUTION=32x24
low.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=5000,RESOLUTION=64x48
high.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=500,CODECS="mp4a.40.2"
audio.m3u8
"""


@pytest.fixture
def make_playlist(make_video, tmp_path):
    """Return a function that writes a playlist of 5 segments, each with 10 frames at 10 fps."""

    def write_playlist(name="high", size=(48, 64), **options):
        options = {"hls_time": "1", "hls_list_size": "0"} | options
        images = np.zeros((50, *size, 3), np.uint8)
        return make_video(tmp_path / f"{name}.m3u8", images, rate=10, options=options, codec_options={"g": "10"})

    return write_playlist


@pytest.fixture
def master_playlist(make_playlist, tmp_path):
    make_playlist("low", (24, 32))
    make_playlist("high")
    path = tmp_path / "master.m3u8"
    path.write_text(MASTER_PLAYLIST, newline="\r\n")
    return path


def read_shapes(address):
    (source,) = open_sources([address])
    return [frame.load_image().shape for frame in source.read_frames()]


@pytest.mark.parametrize("url_path", ["master.m3u8", "redirect/old/master.m3u8"])
def test_only_best_variant_is_downloaded(master_playlist, start_file_server, url_path):
    server = start_file_server()
    assert read_shapes(f"{server.url}/{url_path}") == [(48, 64, 3)] * 50
    assert [path for path in server.requested_paths if "low" in path or "audio" in path] == []


def test_best_variant_of_local_playlist_is_selected(master_playlist):
    assert read_shapes(master_playlist) == [(48, 64, 3)] * 50


@pytest.mark.parametrize("name", ["master.m3u8", "playlist"])
def test_https_segments_use_ssl_cert_file(master_playlist, start_file_server, server_ssl_context, name):
    master_playlist.rename(master_playlist.with_name(name))
    assert read_shapes(f"{start_file_server(server_ssl_context).url}/{name}") == [(48, 64, 3)] * 50


def test_segments_from_untrusted_server_are_rejected(
    make_playlist, start_file_server, server_ssl_context, certificate_directory, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_directory / "unrelated.pem"))
    segment_server = start_file_server(server_ssl_context)
    make_playlist(hls_base_url=f"{segment_server.url}/")
    with pytest.raises(InputError, match="not trusted"):
        read_shapes(f"{start_file_server().url}/high.m3u8")
    assert segment_server.requested_paths == []


@pytest.mark.parametrize("options", [{"hls_segment_type": "fmp4"}, {"hls_flags": "single_file"}])
def test_fragmented_mp4_and_byte_range_segments_are_read(make_playlist, start_file_server, read_times, options):
    make_playlist(**options)
    assert read_times(f"{start_file_server().url}/high.m3u8") == pytest.approx(np.arange(50) / 10)


def test_encrypted_segments_are_read(make_playlist, start_file_server, read_times, tmp_path):
    (tmp_path / "segment.key").write_bytes(bytes(range(16)))
    (tmp_path / "key-info.txt").write_text(f"segment.key\n{tmp_path / 'segment.key'}\n")
    assert "AES-128" in make_playlist(hls_key_info_file=str(tmp_path / "key-info.txt")).read_text()
    assert read_times(f"{start_file_server().url}/high.m3u8") == pytest.approx(np.arange(50) / 10)


def test_missing_segment_makes_recording_incomplete(make_playlist, start_file_server, read_times, tmp_path):
    make_playlist()
    (tmp_path / "high3.ts").unlink()
    with pytest.raises(IncompleteSourceError, match="404"):
        read_times(f"{start_file_server().url}/high.m3u8")


def test_playlist_without_end_tag_is_live(make_playlist, start_file_server):
    make_playlist(hls_flags="omit_endlist")
    (source,) = open_sources([f"{start_file_server().url}/high.m3u8"])
    assert source.is_live
    with closing(source.read_frames()) as frames:
        assert next(frames).load_image().shape == (48, 64, 3)


def test_byte_range_segments_are_read_from_server_without_range_support(
    make_playlist, start_http_server, read_times, tmp_path
):
    make_playlist(hls_flags="single_file")
    server = start_http_server(partial(SimpleHTTPRequestHandler, directory=tmp_path))
    downloader = HlsDownloader("playlist", timeout=10)
    with closing(downloader):
        segment = downloader.open_url(f"{server.url}/high.ts", 1, {"offset": "188", "end_offset": "564"})
    assert segment.read() == (tmp_path / "high.ts").read_bytes()[188:564]
    assert read_times(f"{server.url}/high.m3u8") == pytest.approx(np.arange(50) / 10)
