"""Real receivers of events on loopback: an HTTP endpoint, and a mosquitto broker with a subscriber."""

import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.servers import find_free_port, wait_for_listener, wait_until


class WebhookRequest(NamedTuple):
    path: str
    headers: dict
    body: bytes
    event: dict
    status: int
    received_at: float


class WebhookReceiver:
    """Listens while it is entered. `select_status` maps an event to the status of the response."""

    def __init__(self, select_status=lambda event: 204):
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}/hook"
        self.select_status = select_status
        self.requests = []

    @property
    def events(self):
        """The events that were accepted."""
        return [request.event for request in self.requests if request.status < 300]

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                event = json.loads(body := self.rfile.read(int(self.headers["content-length"])))
                status, headers = receiver.select_status(event), {k.lower(): v for k, v in self.headers.items()}
                receiver.requests.append(WebhookRequest(self.path, headers, body, event, status, time.time()))
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Location", "/redirected")
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def find_mosquitto():
    return shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


class MqttBroker:
    """mosquitto with one user. It runs while it is entered, and keeps sessions across a restart."""

    USER, PASSWORD = "mien", "p@ss/word"

    def __init__(self, directory):
        self.port = find_free_port()
        self.url = f"mqtt://{self.USER}:p%40ss%2Fword@127.0.0.1:{self.port}"
        self._configuration_path, password_path = directory / "mosquitto.conf", directory / "passwords"
        subprocess.run(["mosquitto_passwd", "-c", "-b", password_path, self.USER, self.PASSWORD], check=True)
        self._configuration_path.write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {password_path}\n"
            f"persistence true\npersistence_location {directory}/\n"
            "user root\n"  # Otherwise root's broker becomes a user who cannot read `directory`.
        )

    def __enter__(self):
        self._process = subprocess.Popen([find_mosquitto(), "-c", self._configuration_path], stderr=subprocess.DEVNULL)
        wait_for_listener(self._process, self.port)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    @contextmanager
    def subscribe_to_all(self, client_id):
        """Yield a list that receives each message. The session persists."""
        messages, subscribed = [], threading.Event()
        client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=False)
        client.username_pw_set(self.USER, self.PASSWORD)
        client.on_message = lambda _client, _data, message: messages.append(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        try:
            wait_until(subscribed.is_set)
            yield messages
        finally:
            client.disconnect()
            client.loop_stop()
