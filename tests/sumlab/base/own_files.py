"""A folder for a user's own files, and a way to forget that they were ever named."""

import sys

import pytest

from sumlab.base import plugins, slots


def new_process():
    for known in (plugins._allowed, plugins._loaded, slots._given):
        known.clear()


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    new_process()
    yield tmp_path
    plugins._forget_neighbours(tmp_path)
    new_process()
