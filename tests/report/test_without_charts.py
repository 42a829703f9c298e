"""The process that draws charts dies, and nothing else does."""

import json
import os
import subprocess
import sys

import pytest
from support.cli import COMMAND, seedwise
from support.small_studies import study, write_study
from support.studies import Maker, answers, pair_set


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_under_an_address_limit_run_prints_its_scores_and_the_report_says_why(tmp_path):
    write_study(tmp_path, study())
    limited = ["bash", "-c", 'ulimit -v 16000000; exec "$@"', "-", *COMMAND]
    arguments = [*limited, "run", "study.toml", "--out", "out", "--format", "json"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and len(json.loads(done.stdout)) == 2
    page = (tmp_path / "out/report.html").read_text()
    assert "ulimit -v" in done.stderr and "This report has no charts" in page and "ulimit" in page


def test_after_an_abort_the_tables_are_still_written_and_exported(tmp_path):
    gold = [0, 1, 2] * 10
    Maker(tmp_path / "out").runs("a", {pair_set("own:test", gold): answers(gold, 0.8, 3)})
    (tmp_path / "vl_convert.py").write_text("import os; os.abort()")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = seedwise("report", tmp_path / "out", "--export", tmp_path / "paper", env=environment)
    assert "SIGABRT" in done.stderr and "SIGABRT" in (tmp_path / "out/report.html").read_text()
    assert (tmp_path / "paper/tables/results.csv").exists()
    assert not (tmp_path / "paper/figures").exists()
