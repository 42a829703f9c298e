"""Jobs in Slurm's queue, which will write to a folder although no command follows them."""

import re
import shlex
from contextlib import suppress

from seedwise.errors import StoreError
from seedwise.executors import sbatch
from seedwise.executors.bundles import Submission
from seedwise.executors.slurm import RECEIPT, Receipt
from seedwise.spec.study import SlurmSpec
from seedwise.store import files, outside
from seedwise.store.folder import Folder
from seedwise.wording import listing


def require_none_queued(folder: Folder) -> None:
    """Raise if Slurm has jobs for the folder. Ask only if a task is not known to have ended."""
    home, arrays = (folder.cache / "slurm").resolve(), []
    if home.is_dir():
        outside.require_inside(folder.path, [folder.cache])
    for path in sorted(home.glob(f"*/{RECEIPT}")):
        receipt = files.read_record(path, Receipt, "Delete it once its jobs have ended.")
        if receipt is None or receipt.batch != path.parent:  # the folder is a copy
            continue
        submission = Submission(receipt.batch)
        if not (
            unended := [n for i, n in enumerate(receipt.ids) if not _task_has_ended(submission, i)]
        ):
            continue
        try:
            states = sbatch.read_queue([receipt.user], _cluster(submission))
        except sbatch.SlurmError as error:
            raise StoreError(
                f"Nothing was changed, since {folder.path} may have jobs in Slurm's queue. Try "
                f"again on a machine that can reach Slurm, or delete {path} if the jobs have "
                "ended.\n"
                f"{error}"
            ) from error
        arrays += [n.partition("_")[0] for n in unended if n in states and not states[n].is_over]
    if ids := list(dict.fromkeys(arrays)):
        raise StoreError(
            f"Nothing was changed, since Slurm has jobs for {folder.path}: {listing(ids)}. Let "
            f"them end, or cancel them: {shlex.join(['scancel', *ids])}"
        )


def _task_has_ended(submission: Submission, index: int) -> bool:
    with suppress(StoreError):  # another release's bundle cannot be read
        return not submission.unfinished_jobs(index)
    return False


def _cluster(submission: Submission) -> SlurmSpec:
    """Return the cluster that the jobs were sent to, which only their script names."""
    for script in submission.path.glob("*_submission.sh"):
        with suppress(OSError, ValueError):
            if match := re.search(r"^#SBATCH --clusters=(\S+)", script.read_text("utf-8"), re.M):
                return SlurmSpec(options={"clusters": match[1]})
    return SlurmSpec()
