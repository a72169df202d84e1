"""Which code, and which libraries, made a result."""

import datetime
import functools
import hashlib
import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

_LIBRARIES = ("sumlab", "jax", "flax", "optax", "numpy", "sentencepiece", "sentencex")


def provenance() -> dict[str, Any]:
    return {
        "code": code_version(),
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "libraries": {name: metadata.version(name) for name in _LIBRARIES},
    }


@functools.cache
def code_version() -> str:
    """The commit, with a hash of any edits since; failing that, the release number."""
    root = Path(__file__).parents[2]
    # Only in our own checkout: an installed copy may lie inside its user's repository.
    if (root / ".git").exists() and (commit := _git(root, "rev-parse", "HEAD")):
        edits = _git(root, "diff", "HEAD", "--", "*.py")
        suffix = f"+{hashlib.sha256(edits).hexdigest()[:8]}" if edits else ""
        return commit.decode()[:12] + suffix
    distribution = metadata.distribution("sumlab")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id", "")[:12] or distribution.version


def _git(root: Path, *arguments: str) -> bytes:
    try:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return b""
