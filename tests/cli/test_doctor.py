import json
import os
import shutil
import subprocess
import sys

import pytest
from support.cli import COMMAND, records, seedwise
from support.servers import serving
from support.simulated.machine import with_cards
from support.small_studies import DAM, study, write_study


def behind(proxy):
    address = f"http://user:secret@127.0.0.1:{proxy.server_port}"
    own = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return own | {"HTTPS_PROXY": address, "HTTP_PROXY": address}


@pytest.mark.long
def test_it_describes_this_machine_and_contacts_nothing():
    with serving(lambda request: (403, b"")) as proxy:
        rows = records("doctor", env=behind(proxy))
    assert proxy.requests == [] and "secret" not in json.dumps(rows)
    assert all(list(row) == ["device", "check", "ok", "detail"] for row in rows)
    found = {(row["device"], row["check"]): row for row in rows}
    assert "torch 2." in found[None, "packages"]["detail"]
    assert os.environ["SEEDWISE_CACHE"] in found[None, "seedwise cache"]["detail"]
    assert "GB free" in found[None, "working folder"]["detail"]
    assert found["cpu", "path"]["detail"].startswith("packed-cpu for transformer")
    assert found["cpu", "esim tuned"]["ok"] and found[None, "charts"]["ok"]


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_it_finds_a_refusing_proxy_an_address_limit_and_a_torch_without_cuda(tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 580.1\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    limited = [shutil.which("bash"), "-c", 'ulimit -v 16000000; exec "$@"', "-", *COMMAND]
    with serving(lambda request: (403, b"")) as proxy:
        environment = behind(proxy) | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        arguments = [*limited, "doctor", "--network", "--format", "json"]
        done = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "secret" not in done.stdout
    failed = {row["check"]: row["detail"] for row in json.loads(done.stdout) if row["ok"] is False}
    assert "ulimit -v" in failed["charts"] and "proxy" in failed["source of sick"]
    assert "Proxy" in failed["Hub"] and "zenodo.org:443" in proxy.requests
    if not any(row["device"] == "cuda:0" for row in json.loads(done.stdout)):
        assert "driver 580.1, but no card can be used" in failed["CUDA"]


@pytest.mark.slow
def test_it_gives_each_cards_path_and_runs_then_go_by_it(tmp_path):
    machine = with_cards("frozen-masks", "t4", "old", cache=tmp_path)
    rows = records("doctor", env=machine, status=1)
    found = {(row["device"], row["check"]): (row["ok"], row["detail"]) for row in rows}
    assert found["cuda:0", "transformer eager"][0] is True
    assert found["cuda:0", "esim cuda-graphs"] == (False, "dropout is the same at every step")
    checked = "transformer, dam, esim, distilbert, electra, deberta-v2 and modernbert"
    assert found["cuda:0", "path"][1].startswith(f"eager for {checked};")
    assert found["cuda:1", "dam eager"][0] is None and "Ampere" in found["cuda:1", "dam eager"][1]
    assert found["cuda:1", "path"] == (True, f"plain for {checked}")
    assert "cu126" in found["cuda:2", "kernel"][1]

    write_study(tmp_path, study({"dam": DAM}, seeds=1))
    said = seedwise("run", "study.toml", "--no-report", cwd=tmp_path, env=machine).stderr
    assert "Checking which" not in said and "dropout is the same at every step" in said
