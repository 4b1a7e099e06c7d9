from http.server import BaseHTTPRequestHandler

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io import tls


@pytest.fixture
def video_url(make_video, make_noise_images, start_file_server, server_ssl_context, tmp_path):
    make_video(tmp_path / "v.mkv", make_noise_images(5))
    return f"{start_file_server(server_ssl_context).url}/v.mkv"


def test_issuer_in_ssl_cert_file_is_trusted(video_url, read_times):
    assert len(read_times(video_url)) == 5


def test_issuer_in_system_store_is_trusted(video_url, read_times, certificate_directory, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setattr(tls, "_SYSTEM_CA_FILES", ["missing.pem", str(certificate_directory / "issuer.pem")])
    assert len(read_times(video_url)) == 5


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_untrusted_issuer_is_rejected_with_cause(video_url, read_times, certificate_directory, monkeypatch, scheme):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_directory / "unrelated.pem"))
    with pytest.raises(InputError, match=r"127\.0\.0\.1 is not trusted \(unable to get local issuer.*SSL_CERT_FILE"):
        read_times(video_url.replace("https", scheme))


def test_certificate_for_another_host_is_rejected(video_url, read_times):
    with pytest.raises(InputError, match="Hostname mismatch"):
        read_times(video_url.replace("127.0.0.1", "localhost"))


def test_missing_ssl_cert_file_is_named(video_url, read_times, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    with pytest.raises(InputError, match=r"missing\.pem \(SSL_CERT_FILE\)"):
        read_times(video_url)


class UnauthorizedRtspHandler(BaseHTTPRequestHandler):
    def handle(self):
        while line := self.rfile.readline():
            if line.startswith(b"CSeq"):
                self.wfile.write(b"RTSP/1.0 401 Unauthorized\r\n" + line + b"\r\n")


def test_rtsps_server_with_trusted_issuer_receives_request(start_http_server, server_ssl_context, read_times):
    url = start_http_server(UnauthorizedRtspHandler, server_ssl_context).url.replace("https", "rtsps")
    with pytest.raises(InputError, match="401"):
        read_times(f"{url}/live")
