import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mien.errors import ModelUnavailable
from mien.inference.model_download import ModelSource, locate_model_file

CONTENT = b"the weights"
SOURCE = ModelSource("net.onnx", hashlib.sha256(CONTENT).hexdigest(), "maker/net")


class FakeHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.request_paths.append(self.path)
        if self.server.mode == "unresponsive":
            self.server.shutdown_event.wait()
            return False
        is_served = self.server.mode != "forbidden" and self.path == "/maker/net/resolve/main/net.onnx"
        self.send_response(200 if is_served else 403)
        self.send_header("Content-Length", len(CONTENT) if is_served else 0)
        self.send_header("ETag", f'"{SOURCE.sha256}"')
        self.send_header("X-Repo-Commit", "c" * 40)
        self.end_headers()
        return is_served

    def do_GET(self):
        if self.do_HEAD():
            self.wfile.write(CONTENT.upper() if self.server.mode == "corrupt" else CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHubHandler) as server:
        server.mode, server.request_paths, server.shutdown_event = "normal", [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown_event.set()
        server.shutdown()


@pytest.fixture
def run_python(hub, tmp_path):
    """Run code in a new process, because the hub client reads its settings once, on import."""

    def run_python(code, **settings):
        environment = {
            k: v for k, v in os.environ.items() if not k.upper().startswith("HF_") and "PROXY" not in k.upper()
        }
        hub_environment = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        command = [sys.executable, "-c", f"from mien.inference.model_download import *\n{code}"]
        process = subprocess.run(
            command, env=environment | hub_environment | settings, capture_output=True, text=True, timeout=120
        )
        return process.stdout.strip() or process.stderr.splitlines()[-1]

    return run_python


DOWNLOAD_CODE = f"print(locate_model_file({SOURCE}, None, timeout_seconds=None).read_text())"


def test_locate_model_file_prefers_model_dir_without_importing_hub_client(run_python, tmp_path):
    (tmp_path / SOURCE.file).write_bytes(CONTENT)
    call = f"locate_model_file({SOURCE}, Path({str(tmp_path)!r}), timeout_seconds=0)"
    code = f"import sys; print({call}, 'huggingface_hub' in sys.modules)"
    assert run_python(code) == f"{tmp_path / SOURCE.file} False"


def test_locate_model_file_raises_for_wrong_hash(tmp_path):
    (tmp_path / SOURCE.file).write_bytes(b"other weights")
    with pytest.raises(ModelUnavailable, match=f"not {SOURCE.sha256}"):
        locate_model_file(SOURCE, tmp_path, timeout_seconds=None)


def test_locate_model_file_names_file_and_directory_when_missing(tmp_path):
    with pytest.raises(ModelUnavailable) as raised:
        locate_model_file(ModelSource("net.onnx", SOURCE.sha256, None), tmp_path, timeout_seconds=None)
    assert f"Put net.onnx in {tmp_path}" in raised.value.detail


def test_locate_model_file_uses_cache_after_download(run_python, hub):
    assert run_python(DOWNLOAD_CODE) == "the weights"
    hub.request_paths.clear()
    assert run_python(DOWNLOAD_CODE) == "the weights"
    assert hub.request_paths == []


def test_locate_model_file_sends_no_request_when_offline(run_python, hub):
    assert "MIEN_MODEL_DIR" in run_python(DOWNLOAD_CODE, HF_HUB_OFFLINE="1")
    assert hub.request_paths == []


@pytest.mark.parametrize(
    ("mode", "expected_message"), [("forbidden", "could not be fetched"), ("corrupt", "has SHA-256")]
)
def test_locate_model_file_reports_cause_when_download_fails(run_python, hub, mode, expected_message):
    hub.mode = mode
    output = run_python(DOWNLOAD_CODE)
    assert "ModelUnavailable" in output
    assert expected_message in output


def test_auto_detector_blocks_neither_startup_nor_exit_when_hub_is_unresponsive(run_python, hub):
    hub.mode = "unresponsive"
    code = "from mien.vision import FaceExtractor; print(FaceExtractor('auto', None).detector)"
    assert run_python(code, HF_HUB_ETAG_TIMEOUT="3600", HF_HUB_DOWNLOAD_TIMEOUT="3600") == "haar"


def test_url_download_is_verified_cached_and_off_when_offline(hub, run_python, tmp_path):
    url = f"http://127.0.0.1:{hub.server_port}/maker/net/resolve/main/net.onnx"
    code = f"""
try:
    source = ModelSource("net.onnx", "{SOURCE.sha256}", None, "{url}")
    print(locate_model_file(source, None, timeout_seconds=60).read_text())
except ModelUnavailable as error:
    print(error)
"""
    cache = {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    assert "HF_HUB_OFFLINE is set" in run_python(code, HF_HUB_OFFLINE="1", **cache)
    assert hub.request_paths == []
    hub.mode = "corrupt"
    assert "SHA-256" in run_python(code, **cache)
    hub.mode = "normal"
    assert CONTENT.decode() in run_python(code, **cache)
    assert CONTENT.decode() in run_python(code, HF_HUB_OFFLINE="1", **cache)
