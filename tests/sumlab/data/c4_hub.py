"""allenai/c4 on a stand-in for the Hub: its real names and paging, with made-up web pages."""

import functools
import gzip
import hashlib
import json
import random
import urllib.parse

COMMIT = "1588ec454efa1a09f29cd18ddd04fe05fc8653a2"
ROWS = 12  # In a shard. The fourth has one sentence, and so is of no use for gap sentences.
SHARDS = {"en": {"train": 1024, "validation": 8}, "realnewslike": {"train": 512, "validation": 1}}
_PAGE = 1000
_API = "/api/datasets/allenai/c4"
_WORDS = "river stone mill baker road winter apple harbour lamp field crow garden song wall".split()  # noqa: SIM905


@functools.cache
def texts(path):
    choose = random.Random(path).choices

    def sentence():
        return f"The {' '.join(choose(_WORDS, k=9))}."

    return [" ".join(sentence() for _ in range(1 if row == 3 else 5)) for row in range(ROWS)]


@functools.cache
def content(path):
    rows = (
        {"text": text, "timestamp": "2019-04-25T12:57:54Z", "url": "https://example.org/"}
        for text in texts(path)
    )
    return gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode(), 1, mtime=0)


def shard(config, split, number):
    return f"{config}/c4-{split}.{number:05}-of-{SHARDS[config][split]:05}.json.gz"


def address(path):
    return f"/datasets/allenai/c4/resolve/{COMMIT}/{path}"


def serve_c4(server, configs=("en",)):
    """As on the Hub, a shard's address leads on to another server's."""
    info = {"id": "allenai/c4", "sha": COMMIT}
    server.pages[f"{_API}/revision/main"] = (200, {}, json.dumps(info).encode())
    for config in configs:
        counts, entries = SHARDS[config], []
        for path in (shard(config, split, n) for split in counts for n in range(counts[split])):
            size, digest = len(content(path)), hashlib.sha256(content(path)).hexdigest()
            lfs = {"size": size, "oid": digest, "pointerSize": 134}
            entries.append({"type": "file", "path": path, "size": size, "oid": COMMIT, "lfs": lfs})
            server.pages[address(path)] = (302, {"Location": f"{server.url}/cdn/{path}"}, b"")
            server.pages[f"/cdn/{path}"] = (200, {}, content(path))
        tree = f"{_API}/tree/{COMMIT}/{config}"
        server.pages[tree] = functools.partial(_page, server.url + tree, entries)


def _page(url, entries, request):
    query = urllib.parse.parse_qs(request.path.partition("?")[2])
    start = int(query.get("cursor", [0])[0])
    more = {"Link": f'<{url}?cursor={start + _PAGE}>; rel="next"'}
    page = json.dumps(entries[start : start + _PAGE]).encode()
    return 200, more if start + _PAGE < len(entries) else {}, page


def fetched(server):
    return [path.removeprefix("/cdn/") for _, path in server.asked if path.startswith("/cdn/")]
