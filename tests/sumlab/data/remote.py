"""A loopback server for downloads, and prepared TFDS folders that are written by hand."""

import http.server
import json
import logging
import socket
import struct
import threading
import urllib.parse

import pytest
from array_record.python.array_record_module import ArrayRecordWriter
from huggingface_hub import constants
from tensorflow_datasets.proto.tf_example_generated_pb2 import Example

PAGE = b"<!DOCTYPE html><html><head><title>Quota exceeded</title></head></html>"


class Server(http.server.ThreadingHTTPServer):
    """Answers each path in `pages` with its (status, headers, body), and logs what is asked.

    A page may also be a function from the request to those three.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages = {}
        self.otherwise = (404, {}, b"")
        self.asked = []


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = urllib.parse.unquote(self.path.partition("?")[0])
        self.server.asked.append((self.command, path))
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        page = self.server.pages.get(path, self.server.otherwise)
        status, headers, body = page(self) if callable(page) else page
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch, caplog):
    """Stands in for the Hub, and keeps caches in temporary folders. Import it to use it."""
    server = Server()
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **keywords):
        if host != "127.0.0.1":
            pytest.fail(f"A test asked for {host}.")
        return resolve(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    # huggingface_hub reads its variables once, when it is imported.
    home = tmp_path / "huggingface"
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_XET": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    for name in ("SUMLAB_DATA_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    caplog.set_level(logging.INFO, "sumlab")
    yield server
    server.shutdown()
    server.server_close()


def checksum(data):
    """The masked CRC-32C, bit by bit, so that it owes nothing to the reader's library."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15) + (crc << 17) + 0xA282EAD8) % 2**32)


def frame(record):
    length = struct.pack("<Q", len(record))
    return length + checksum(length) + record + checksum(record)


def serialize(row):
    example = Example()
    for name, value in row.items():
        value = value.encode() if isinstance(value, str) else value
        example.features.feature[name].bytes_list.value.append(value)
    return example.SerializeToString(deterministic=True)


def prepare(root, place, splits, file_format="tfrecord"):
    """`place` is NAME[/CONFIG]/VERSION, and `splits` has a list of rows for each shard."""
    name, *config, version = place.split("/")
    folder = root / place
    folder.mkdir(parents=True, exist_ok=True)
    for split, shards in splits.items():
        for index, rows in enumerate(shards):
            path = folder / f"{name}-{split}.{file_format}-{index:05}-of-{len(shards):05}"
            if file_format == "tfrecord":
                path.write_bytes(b"".join(frame(serialize(row)) for row in rows))
            else:
                writer = ArrayRecordWriter(str(path), "group_size:1")
                for row in rows:
                    writer.write(serialize(row))
                writer.close()
    info = {
        "name": name,
        "version": version,
        "fileFormat": file_format,
        "splits": [
            {"name": split, "shardLengths": [str(len(rows)) for rows in shards]}
            for split, shards in splits.items()
        ],
        **({"configName": config[0]} if config else {}),
    }
    (folder / "dataset_info.json").write_text(json.dumps(info))
    return folder


def numbered(start, stop, document="document", summary="summary"):
    return [{document: f"Text {i}.", summary: f"Gist {i}."} for i in range(start, stop)]


def numbers(examples):
    return [int(example.text.split()[1].rstrip(".")) for example in examples]
