"""What needs no engine. Slurm's commands are scripts here, and Ray is never loaded."""

import sys
from threading import Event

import pytest

import seedwise
from seedwise.executors import ray, sbatch
from seedwise.executors.bundles import Submission, make_bundles
from seedwise.jobs.job import Job
from seedwise.spec.study import ComputeSpec, RaySpec, SlurmSpec
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord

_SCRIPTS = {
    "sbatch": 'n=$(($(/bin/ls "$HERE" | /bin/grep -c submitted) + 1))\n'
    '/bin/cp "$1" "$HERE/submitted-$n"; echo "Submitted batch job $n"',
    "scontrol": 'echo "MaxArraySize = 1001"; echo "SchedulerParameters = max_array_tasks=4,defer"',
    "squeue": '/bin/cat "$HERE/queue"',
    "srun": "exit 1",
}


class Commands:
    """Stand-ins that keep what is submitted, and show whatever queue the test gives them."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.show("")
        for name, text in _SCRIPTS.items():
            self.script(name, text)

    def script(self, name, text):
        (self.path / name).write_text(f"#!/bin/sh\nHERE='{self.path}'\n{text}\n")
        (self.path / name).chmod(0o755)

    def show(self, queue):
        (self.path / "queue").write_text(queue)

    def submitted(self):
        return [path.read_text().splitlines() for path in sorted(self.path.glob("submitted-*"))]


@pytest.fixture
def commands(tmp_path, monkeypatch):
    pytest.importorskip("submitit", reason="needs the slurm extra")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return Commands(tmp_path / "bin")


def run(study, executor="slurm", **options):
    options = {"wait": executor != "slurm", "out": study.out} | options
    return seedwise.run(study.file, executor=executor, report=False, progress=False, **options)


def job(run="a", **fields):
    return Job(run=run, name=run, record=RunRecord(settings={"architecture": "dam"}), **fields)


@pytest.mark.parametrize(("executor", "package"), [("slurm", "submitit"), ("ray", "ray")])
def test_a_missing_extra_is_named(new_study, monkeypatch, executor, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(seedwise.SeedwiseError, match=rf'pip install "seedwise\[{executor}]"'):
        run(new_study(), executor)


def test_missing_slurm_commands_are_named(new_study, commands):
    (commands.path / "sbatch").unlink()
    with pytest.raises(seedwise.SeedwiseError, match="cannot find sbatch on PATH"):
        run(new_study())


def test_options_and_set_up_lines_reach_sbatch_as_written(new_study, commands):
    options = {"--gres": "gpu:1", "mail_type": "FAIL", "job-name": "my study", "time": "4:00:00"}
    options |= {"exclusive": True, "requeue": False}
    settings = {"options": options, "setup": ["module load cuda"], "warning_seconds": 300}
    run(new_study(seeds=3, slurm=settings | {"parallel": 2}, compute={"threads": 3}))
    (lines,) = commands.submitted()
    flags = {line.removeprefix("#SBATCH --") for line in lines if line.startswith("#SBATCH")}
    assert {flag for flag in flags if not flag.startswith("output=")} == {
        *["gres=gpu:1", "mail-type=FAIL", "job-name='my study'", "time=4:00:00", "exclusive"],
        *["array=0-2%2", "cpus-per-task=3", "signal=USR2@300", "nodes=1", "open-mode=append"],
    }
    assert lines.index("export HF_HUB_OFFLINE=1") < lines.index("module load cuda") < len(lines) - 1
    assert lines[-1].startswith("srun") and "--cpus-per-task=3" in lines[-1]


def test_without_a_time_the_partitions_own_limit_holds(new_study, commands):
    run(new_study())
    assert not [line for line in commands.submitted()[0] if "--time" in line]


def test_arrays_keep_to_the_clusters_size_and_share_the_parallel_limit(new_study, commands):
    run(new_study(seeds=10, slurm={"parallel": 5}))
    arrays = [line for lines in commands.submitted() for line in lines if "--array" in line]
    assert [line.partition("=")[2] for line in arrays] == ["0-3%2", "0-3%2", "0-1%1"]


def test_only_runs_that_no_live_task_will_finish_are_queued_again(new_study, commands):
    study = new_study(seeds=4)
    run(study)
    commands.show("1_0|RUNNING|None\n1_1|PENDING|Priority\n1_2|FAILED|None\n1_3|COMPLETING|None")
    run(study)
    assert "#SBATCH --array=0-1%2" in commands.submitted()[1]
    commands.show("1_0|RUNNING|None\n1_1|RUNNING|None\n2_0|PENDING|None\n2_1|PENDING|None")
    run(study)
    assert len(commands.submitted()) == 2
    run(study, evaluate="challenge")
    assert "#SBATCH --array=0-3%4" in commands.submitted()[2]


def test_nothing_is_queued_while_slurm_cannot_say_what_is_queued(new_study, commands):
    study = new_study()
    run(study)
    commands.script("squeue", "echo Unable to contact slurm controller >&2; exit 1")
    with pytest.raises(seedwise.SeedwiseError, match="Unable to contact slurm controller"):
        run(study)
    assert len(commands.submitted()) == 1


def test_a_waiting_command_outlasts_a_silent_controller(new_study, commands):
    once = '[ -e "$HERE/asked" ] || { : >"$HERE/asked"; exit 1; }'
    commands.script("squeue", f"{once}\necho '1|OUT_OF_MEMORY|OutOfMemory'")
    study = new_study()
    (problem,) = run(study, wait=True).problems
    assert "OUT_OF_MEMORY" in problem and "more `mem`" in problem and "wrote no log" in problem
    assert "Slurm does not answer" in (study.out / "log.txt").read_text()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"slurm": {"options": {"array": "0-9"}}}, "sets `array` itself"),
        ({"slurm": {"options": {"p": "gpu"}}}, "not a long option"),
        ({"slurm": {"options": {"wait": True}}}, "from tracking its jobs"),
        ({"slurm": {"options": {"qos": "a\nb"}}}, "must be one line"),
        ({"slurm": {"options": {"mail-type": "A", "mail_type": "B"}}}, "given twice"),
        ({"slurm": {"options": {"cpus-per-task": "many"}}}, "whole number"),
        ({"slurm": {"options": {"time": "1:30"}}}, "gives jobs 120 s"),
        ({"slurm": {"options": {"cpus-per-task": 2}}, "compute": {"threads": 4}}, "threads is 4"),
        ({"ray": {"address": "local"}}, "HOST:PORT"),
    ],
)
def test_settings_that_cannot_work_are_refused(new_study, commands, tables, message):
    with pytest.raises(seedwise.SeedwiseError, match=message):
        run(new_study(**tables))
    assert not commands.submitted()


def test_a_folder_that_slurm_would_misread_is_refused(new_study, commands, tmp_path):
    with pytest.raises(seedwise.SeedwiseError, match="reads %"):
        run(new_study(), out=tmp_path / "10%j")


@pytest.mark.parametrize(
    ("limit", "minutes"),
    [(5, 5), ("5:01", 6), ("2:03:00", 123), ("1-2", 1560), ("1-2:03", 1563), ("1-0:00:01", 1441)],
)
def test_time_limits_are_read_as_sbatch_reads_them(commands, tmp_path, limit, minutes):
    def require(warning):
        sbatch.require(SlurmSpec(options={"time": limit}, warning_seconds=warning), tmp_path)

    require(60 * minutes - 31)
    with pytest.raises(seedwise.SeedwiseError, match="no time to train"):
        require(60 * minutes - 30)


@pytest.mark.parametrize(
    ("small", "options", "threads"),
    [
        (True, {"cpus-per-task": 6}, 1),
        (False, {"cpus-per-task": 6}, 6),
        (False, {"gres": "gpu:a100:1"}, 1),
        (False, {"gpus": 1}, 1),
        (False, {}, 8),
    ],
)
def test_slurm_threads_follow_the_request(monkeypatch, small, options, threads):
    monkeypatch.setattr("seedwise.jobs.resources.cores", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    spec = SlurmSpec(options=options)
    assert sbatch.threads_for(job(is_small=small), ComputeSpec(), spec) == threads


def test_omp_num_threads_never_asks_slurm_for_more_than_is_granted(monkeypatch):
    monkeypatch.setattr("seedwise.jobs.resources.cores", lambda: 64)
    monkeypatch.setenv("OMP_NUM_THREADS", "16")
    spec = SlurmSpec(options={"cpus-per-task": 6})
    assert sbatch.threads_for(job(is_small=True), ComputeSpec(), spec) == 6


def test_ray_tasks_use_only_what_they_book_and_book_only_what_a_node_has(monkeypatch, tmp_path):
    monkeypatch.setattr("seedwise.jobs.resources.cores", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cpu, gpu, auto = {"CPU": 4.0, "memory": 1e9}, {"CPU": 2.0, "GPU": 1.0}, ComputeSpec()
    assert ray.choose_devices([cpu, gpu], auto, RaySpec()) == (1, auto)
    assert ray.choose_devices([gpu], auto, RaySpec(gpus=0)) == (0, ComputeSpec(device="cpu"))
    assert ray.choose_devices([gpu], ComputeSpec(device="cpu"), RaySpec())[0] == 0

    def threads_for(each):
        return ray.threads_for(each, auto, [cpu, gpu], 0)

    large = job(is_small=False, memory=8_000_000_000)
    (bundle,) = make_bundles(Folder(tmp_path), [large], auto, 1, threads_for)
    assert bundle.compute.threads == 4
    booked = ray.resources_for(bundle, [cpu, gpu], 0)
    assert booked == {"num_cpus": 4, "num_gpus": 0, "memory": 1e9}


def test_bundles_hold_jobs_of_one_stage_and_thread_count(tmp_path):
    first = job("first")
    jobs = [first, job("second", parent=first), job("large", is_small=False), job("b"), job("c")]
    jobs.append(job("ready", parent=job("trained")))
    bundles = make_bundles(
        Folder(tmp_path), jobs, ComputeSpec(), 3, lambda j: 1 if j.is_small else 4
    )
    assert [([j.run for j in b.jobs], b.threads, b.after) for b in bundles] == [
        (["first", "b", "c"], 1, set()),
        (["ready"], 1, set()),
        (["large"], 4, set()),
        (["second"], 1, {"first"}),
    ]


def test_a_node_with_another_release_trains_nothing(tmp_path):
    (bundle,) = make_bundles(Folder(tmp_path), [job()], ComputeSpec(), 1, lambda _: 1)
    submission = Submission.write(tmp_path, [bundle.model_copy(update={"seedwise": "0.0.1"})])
    submission.run_bundle(0, Event())
    assert "planned by seedwise 0.0.1" in Folder(tmp_path).run("a").failure().message
    assert Submission(submission.path).outcome("a").state == "failed"


def test_a_node_that_cannot_see_the_folder_says_so(tmp_path):
    with pytest.raises(seedwise.SeedwiseError, match="every node mounts at the same path"):
        Submission(tmp_path / "absent").run_bundle(0, Event())


def test_runs_that_an_earlier_release_queued_are_queued_anew(new_study, commands):
    study = new_study(seeds=2)
    run(study)
    for bundle in study.out.glob("cache/slurm/*/[0-9].json"):
        bundle.write_text(bundle.read_text().replace('"record"', '"recipe"'))
    commands.show("1_0|PENDING|Priority\n1_1|PENDING|Priority")
    run(study)
    assert "#SBATCH --array=0-1%2" in commands.submitted()[1]
