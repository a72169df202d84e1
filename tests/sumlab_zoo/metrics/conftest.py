import pytest


@pytest.fixture(autouse=True)
def scores_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SUMLAB_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
