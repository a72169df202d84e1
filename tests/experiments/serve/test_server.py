"""The command, and what its server refuses."""

import http.client
import json
import os
import socket
import sys
from urllib.parse import urlsplit

import pytest

from experiments.serve import models


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--model is required"),
        ("--model=oracle", "oracle is an oracle, which needs a reference"),
        ("--model=./absent", "is not a trained model"),
        ("--model=lead3 --search.beam_size=2", "No model here has the setting search.beam_size."),
    ],
)
def test_a_mistake_is_refused_in_a_line(cli, flags, message):
    outcome = cli("serve", "--port=0", *flags.split(), check=False)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


def test_a_port_that_is_taken_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        outcome = cli("serve", "--model=lead3", f"--port={port}", check=False)
    assert outcome.err.startswith(f"sumlab: Cannot use port {port}: Address already in use.")


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "experiments.serve.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert cli("serve", "--model=lead3", check=False).err.endswith("pip install '.[serve]'\n")


def test_the_server_answers_only_its_own_page(cli, monkeypatch, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("secret")
    variables = {"ALLOWED_PATHS": tmp_path, "SERVER_NAME": "localhost", "ROOT_PATH": "/other"}
    variables |= dict.fromkeys(("VIBE_MODE", "RUN_HISTORY", "MCP_SERVER"), True)
    for name, value in variables.items():
        monkeypatch.setenv(f"GRADIO_{name}", str(value))
    monkeypatch.delitem(sys.modules, "experiments.serve.server", raising=False)

    def visit(_):
        address = urlsplit(sys.stdout.buffer.getvalue().decode().strip())
        assert address.hostname == "127.0.0.1"

        def ask(method, path, body=None, **headers):
            connection = http.client.HTTPConnection(address.netloc)
            connection.request(method, path, body, {"Content-Type": "application/json", **headers})
            with connection.getresponse() as response:
                return response.status, response.read().decode(), response.headers

        status, page, headers = ask("GET", "/", Host="localhost:8000")
        config, _ = json.JSONDecoder().raw_decode(page.partition("window.gradio_config = ")[2])
        assert (status, config["root"]) == (200, "http://localhost:8000")
        assert not any(config[name] for name in ("analytics_enabled", "vibe_mode", "run_history"))
        assert headers["Content-Security-Policy"].startswith("default-src 'self' ")
        assert [name for name in os.environ if name.startswith("GRADIO_")] == [
            "GRADIO_ANALYTICS_ENABLED"
        ]

        call = "/gradio_api/component_server/"
        assert ask("GET", "/", Host="other.test")[0] == 400
        assert ask("GET", "/", Host="localhost.other.test")[0] == 400
        assert ask("POST", call, "{}", Origin="http://other.test")[0] == 403
        assert ask("POST", call, "{}", **{"Content-Type": "multipart/form-data"})[0] == 415
        assert ask("POST", call, **{"Content-Length": str(3 << 20)})[0] == 413
        assert ask("POST", "/gradio_api/upload", "{}")[0] == 404
        for path in ("/gradio_api/file=", "/static/", "/assets/" + "../" * 16):
            status, text, _ = ask("GET", f"{path}{secret}")
            assert status in (403, 404)
            assert text != "secret"
        raise KeyboardInterrupt

    monkeypatch.setattr(models, "warm_up", visit)
    outcome = cli("serve", "--model=lead3", "--port=0", check=False)
    assert outcome.status == 130
    assert outcome.err.startswith("Open that address in a browser.")
