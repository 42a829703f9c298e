import os
import shutil
import threading

import psutil
import pytest
from support.cli import records
from support.costs import measured, ordinary
from support.planning import resolver_for
from support.small_studies import DAM, run, study, write_study

from seedwise.planning import catalog
from seedwise.planning.plan import Planner
from seedwise.store.folder import Folder


@pytest.mark.long
def test_five_thousand_runs_plan_and_show_their_status_in_five_seconds(tmp_path):
    models = {f"dam{i}": DAM | {"steps": 1 + i} for i in range(50)}
    file, out = write_study(tmp_path, study(models, seeds=100)), tmp_path / "out"
    run(file, out, seeds=1, models=["dam0"])
    (done,) = out.glob("runs/*")
    resolver, folder = resolver_for(file, out), Folder(out)
    plan = Planner(resolver).plan()
    catalog.enter_runs(resolver, plan)
    for planned in plan.runs[1:4000]:  # most are finished, which is the slower case
        target = folder.run(planned.run.id).path
        shutil.copytree(done, target, copy_function=os.link, ignore=lambda *_: ["weights"])

    assert ordinary(measured("run", file, "--out", out, "--dry-run")[0]) < 5
    assert ordinary(measured("status", out)[0]) < 5
    states = [record["state"] for record in records("status", out)]
    assert (states.count("done"), states.count("waiting")) == (4000, 1000)


@pytest.mark.slow
def test_memory_stays_flat_over_two_hundred_runs(tiny_bert, tmp_path):
    models = {"dam": DAM | {"steps": 5}, "bert": {"pretrained": tiny_bert, "steps": 5}}
    samples, stop = [], threading.Event()

    def watch():
        while not stop.wait(0.2):
            sizes = [p.memory_info().rss for p in psutil.Process().children()]
            samples.append((len(list(tmp_path.glob("runs/*/run.json"))), max(sizes, default=0)))

    threading.Thread(target=watch, daemon=True).start()
    result = run(study(models, seeds=100, compute={"side_by_side": 1}), tmp_path)
    stop.set()
    assert list(result.status()["state"]) == ["done"] * 200
    for early, late in ((range(10, 30), range(80, 100)), (range(110, 130), range(180, 200))):
        before, after = (max(size for n, size in samples if n in span) for span in (early, late))
        assert after - before < 20e6
