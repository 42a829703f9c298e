"""A checkpoint's extras are read without the run's lock, while another command may own the file."""

import json

import torch
from safetensors.torch import save_file

from seedwise.training.checkpoint import read_extras


def test_extras_are_read_in_one_opening_of_a_file_that_may_go_at_any_moment(tmp_path, monkeypatch):
    path, again = tmp_path / "checkpoint.safetensors", torch.UntypedStorage.from_file
    save_file({"w": torch.zeros(4)}, path, {"state": json.dumps(["", {}, {"seconds": 3}])})

    def gone_meanwhile(*arguments, **keywords):
        path.unlink()
        return again(*arguments, **keywords)

    monkeypatch.setattr(torch.UntypedStorage, "from_file", gone_meanwhile)
    assert read_extras(path) == {"seconds": 3}
