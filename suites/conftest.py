"""Suites that need outside programs or data. `.ci/run` installs the programs."""

import os
from pathlib import Path

import pytest

from bench.harness import REPOSITORY, World


@pytest.fixture
def shared():
    folder = Path(os.environ.get("SHARED_DATA", REPOSITORY.parent / "shared"))
    assert folder.is_dir(), "set SHARED_DATA to the folder that holds corpus/ and retrieval/"
    return folder


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)
