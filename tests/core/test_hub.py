import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_hub_download

from rtl_plugin.core.hub import HubError, access_hub, download_hub_file

CONTENT = b"{}"
ERROR_RESPONSES = {
    "gated": (401, "GatedRepo"),
    "absent": (404, "RepoNotFound"),
    "empty": (404, "EntryNotFound"),
    "forbidden": (403, ""),
}


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.user_agents.append(self.headers["User-Agent"])
        status, error_code = ERROR_RESPONSES.get(self.path.split("/")[2], (200, ""))
        self.send_response(status)
        self.send_header("X-Error-Code", error_code)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", "b" * 40)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mock_hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.user_agents = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_download_succeeds_with_overflowing_timeout(monkeypatch, name):
    monkeypatch.setattr(constants, name, 10**12)
    assert download_hub_file("owner/model", "config.json").read_bytes() == CONTENT


def test_short_timeout_is_unchanged(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 7)
    with access_hub("owner/model"):
        assert constants.HF_HUB_ETAG_TIMEOUT == 7


def test_telemetry_is_disabled_after_client_import(monkeypatch, mock_hub):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    download_hub_file("owner/model", "config.json")
    assert "torch/" not in mock_hub.user_agents[0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gated", "owner/gated is gated: request access.*hf auth login"),
        ("absent", "owner/absent does not exist or is private"),
        ("empty", "owner/empty lacks a required file"),
        ("forbidden", "owner/forbidden is not cached.*HTTP status 403"),
    ],
)
def test_error_names_cause(name, message):
    with pytest.raises(HubError, match=message):
        download_hub_file(f"owner/{name}", "config.json")


def test_offline_error_names_variable(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(HubError, match="HF_HUB_OFFLINE"):
        download_hub_file("owner/model", "config.json")


def test_wrapped_hub_error_is_translated():
    with pytest.raises(HubError, match="is gated"), access_hub("owner/gated"):
        try:
            hf_hub_download("owner/gated", "config.json")
        except OSError as error:
            raise OSError("cannot load the config") from error


def test_unrelated_error_propagates():
    with pytest.raises(KeyError), access_hub("owner/model"):
        raise KeyError("model_type")
