"""Generated videos and loopback servers for the tests of video sources."""

import ssl
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler

import av
import numpy as np
import pytest

from rtl_plugin.io.sources import open_sources

WRAP_SECONDS = 2**33 / 90_000  # The period of MPEG-TS timestamps.
START_TIMES_BY_DISCONTINUITY = {
    "restart": (0, 0),
    "restart-after-late-start": (100, 0),
    "wrap": (WRAP_SECONDS - 0.2, 0.28),
    "jump": (0, 3600),
}


@pytest.fixture(scope="session")
def make_noise_images():
    """Return a function that returns `count` seeded 64x48 BGR noise images."""
    return lambda count: list(np.random.default_rng(0).integers(0, 255, (count, 48, 64, 3), np.uint8))


@pytest.fixture(scope="session")
def read_times():
    """Return a function that reads the single source at `address` to its end, and returns its frame times."""

    def read_source_times(address, fps=None):
        (source,) = open_sources([address], fps)
        return [frame.time for frame in source.read_frames()]

    return read_source_times


@pytest.fixture(scope="session")
def read_packet_offsets():
    """Return a function that returns the file offset of each video packet of `path`."""

    def read_offsets(path):
        with av.open(path) as container:
            return [packet.pos for packet in container.demux(video=0) if packet.size and packet.pos is not None]

    return read_offsets


@pytest.fixture(params=START_TIMES_BY_DISCONTINUITY)
def concatenated_video(request, make_video, make_noise_images, tmp_path):
    """Two MPEG-TS recordings of 12 frames at 25 fps in one file, with a timestamp discontinuity between them."""
    path = tmp_path / "concatenated.ts"
    with path.open("wb") as file:
        for start_time in START_TIMES_BY_DISCONTINUITY[request.param]:
            times = [start_time + index / 25 for index in range(12)]
            file.write(make_video(tmp_path / "part.ts", make_noise_images(12), times).read_bytes())
    return path


class FileHandler(SimpleHTTPRequestHandler):
    """Serves files, with byte ranges. It records request paths, and redirects `/redirect/old/NAME` to `/NAME`."""

    def do_GET(self):
        self.server.requested_paths.append(self.path)
        if self.path.startswith("/redirect/old/") and self.path.endswith(".m3u8"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/redirect/old"))
            self.end_headers()
        elif not (byte_range := self.headers.get("Range", "-")).endswith("-"):
            first_byte, last_byte = map(int, byte_range.removeprefix("bytes=").split("-"))
            self.send_response(206)
            self.end_headers()
            with open(self.translate_path(self.path), "rb") as file:
                self.wfile.write(file.read()[first_byte : last_byte + 1])
        else:
            super().do_GET()

    def guess_type(self, path):
        return "application/vnd.apple.mpegurl" if path.endswith("playlist") else super().guess_type(path)

    def log_message(self, *_):
        pass


@pytest.fixture
def start_file_server(start_http_server, tmp_path):
    """Return a function that serves `tmp_path` on a loopback port, with TLS if it is given an SSL context."""

    def start_server(ssl_context=None):
        server = start_http_server(partial(FileHandler, directory=tmp_path), ssl_context)
        server.requested_paths = []
        return server

    return start_server


@pytest.fixture(scope="session")
def certificate_directory(tmp_path_factory):
    """The issuers `issuer.pem` and `unrelated.pem`, and `server.pem`, which the first signed for 127.0.0.1."""
    directory = tmp_path_factory.mktemp("certificates")
    issuer_options = "-addext keyUsage=critical,keyCertSign"
    server_options = (
        "-CA issuer.pem -CAkey issuer.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    for name, options in (("issuer", issuer_options), ("unrelated", issuer_options), ("server", server_options)):
        key_options = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        command = f"openssl req -x509 -subj /CN={name} -out {name}.pem {key_options} {options}"
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory


@pytest.fixture
def server_ssl_context(certificate_directory, monkeypatch):
    """A TLS server context whose issuer is trusted through `SSL_CERT_FILE`."""
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_directory / "issuer.pem"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_directory / "server.pem", certificate_directory / "server.key")
    return context
