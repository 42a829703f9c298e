import gc
import os
import sys
from functools import cache
from pathlib import Path

import pytest
import typer.testing
from support.startup import warm_start

# Read once, then removed, so that no test leans on real data without asking for it.
REAL_DATA = os.environ.get("SEEDWISE_DATA")
# These files start first, so that neither core is idle while the other ends a slow file. CI runs
# Slurm and Ray beside the first eight, which therefore must have no limit on real time.
SLOWEST_FILES = [
    "test_guides.py",
    "executors/test_llama_server.py",
    "analysis/test_verdict_rates.py",
    "models/encoders/test_packed.py",
    "cli/test_run.py",
    "test_installed.py",
    "operations/test_shipping.py",
    "test_every_backend.py",
    "executors/test_survival.py",
    "executors/test_gpu_faults.py",
    "test_extending.py",
    "report/test_in_chromium.py",
    "report/test_browser.py",
    "report/test_studies.py",
    "training/test_model_families.py",
    "training/test_on_tape.py",
    "training/test_steppers.py",
    "training/test_remedies.py",
    "tables/test_real_seeds.py",
]


@pytest.fixture(scope="session")
def real_data():
    """The folder of real sets and published predictions."""
    if not REAL_DATA or not (Path(REAL_DATA) / "data.toml").is_file():
        pytest.skip("needs real data: set SEEDWISE_DATA to a folder with data.toml")
    return Path(REAL_DATA).resolve()


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SEEDWISE_DATA", raising=False)
        patch.setenv("SEEDWISE_OFFLINE", "1")  # no test may fetch a real data set
        patch.setenv("SEEDWISE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _without_needless_work():
    """In this process only. The commands and workers that the tests start still do both."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)  # which only a power cut could tell
        # `CliRunner` would build every command at each call, which takes longer than most tables.
        patch.setattr(typer.testing, "_get_command", cache(typer.main.get_command))
        yield


@pytest.fixture(scope="session", autouse=True)
def _warm_starts():
    """Spare commands and workers their slow imports. See `support/startup/warm_start.py`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(warm_start.SOCKETS, raising=False)  # set if a test has started this pytest
        wants_cold = "SEEDWISE_TEST_COLD" in os.environ or "SEEDWISE_TEST_CLUSTERS" in os.environ
        if wants_cold or sys.platform != "linux":
            yield
            return
        with warm_start.templates() as sockets:
            patch.setenv(warm_start.SOCKETS, sockets)
            patch.setenv("PYTHONPATH", warm_start.HERE, prepend=os.pathsep)
            patch.setattr(sys, "path", [warm_start.HERE, *sys.path])  # which workers inherit
            yield


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Spare the collection after each run all that earlier files have imported and cached."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def without_charts(monkeypatch):
    """Reports draw no charts during this test, which reads only their text."""
    monkeypatch.setattr("seedwise.report.page._draw_figures", lambda _: {})


@pytest.fixture
def local_sets(real_data, monkeypatch):
    """Built-in sets come from the real data folder during this test."""
    monkeypatch.setenv("SEEDWISE_DATA", str(real_data))
    return real_data


def pytest_configure(config):
    gc.set_threshold(50_000)  # as the command does, since collections would walk all of torch
    if "SEEDWISE_TEST_CARDS" in os.environ:  # see tests/training/test_on_simulated_gpu.py
        from support.simulated.cards import install

        install()


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):  # the tests are shared among processes
        ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(SLOWEST_FILES)}
        items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


def pytest_collection_finish():
    gc.freeze()  # spares later collections the libraries that the test modules have imported


def pytest_unconfigure():
    gc.unfreeze()  # or Triton lists its uncollected objects on standard error


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available() or torch.cuda.get_device_capability() < (8, 0):
            pytest.skip("needs an NVIDIA GPU, Ampere or later")


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """The folder of a small random BERT that knows the demo's words."""
    from support.models import tiny_checkpoint

    return str(tiny_checkpoint(tmp_path_factory.mktemp("tiny-bert")))
