from seedwise.executors.devices import Devices


def test_a_card_is_blamed_only_for_runs_that_another_card_finishes():
    said = []
    devices = Devices(["cuda:0", "cuda:1"], said.append)
    for run in "abcdef":
        devices.add_failure("cuda:0", run, "an error")
    assert devices.in_use == ["cuda:0", "cuda:1"] and devices.untried("a") == ["cuda:1"]
    for device, run in [("cuda:1", "a"), ("cuda:1", "b"), ("cuda:0", "z"), ("cuda:1", "c")]:
        devices.add_success(device, run)
    assert said == []  # a run of its own broke the row
    devices.add_success("cuda:1", "d")
    devices.add_success("cuda:1", "e")
    assert devices.in_use == ["cuda:1"] and "cuda:0 is no longer used" in said[0]
