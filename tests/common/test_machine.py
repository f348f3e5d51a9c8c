import pytest

from canter.common import machine

V2 = "0::/job/step\n"
V1 = "5:memory:/job\n4:cpu,cpuacct:/job\n3:pids:/job\n"


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        (V2, {"job/cpu.max": "350000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": "5000"}, 3, 5000),
        (V2, {"cpu.max": "50000 100000", "job/memory.max": "5000", "job/step/memory.max": "4000"}, 1, 4000),
        (V2, {"job/cpu.max": "max 100000", "job/memory.max": "max"}, 16, None),
        (V1, {"cpu,cpuacct/job/cpu.cfs_quota_us": "400000", "cpu,cpuacct/job/cpu.cfs_period_us": "100000"}, 4, None),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 16, None),
        (V1, {"memory/job/memory.limit_in_bytes": "7000"}, 16, 7000),
    ],
)
def test_the_tightest_limit_counts(monkeypatch, tmp_path, membership, files, cores, memory):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    assert machine.usable_cores() == cores
    assert machine.usable_memory() == memory if memory else machine.usable_memory() > 10**8


@pytest.mark.parametrize(
    ("given", "name"),
    [("AMD EPYC 7B13  64-Core", "AMD EPYC 7B13 64-Core"), ("AMD EPYC", "AMD EPYC (family 25, model 1)")],
)
def test_a_processor_without_a_number_is_named_with_its_generation(monkeypatch, tmp_path, given, name):
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: {given}\n")
    monkeypatch.setattr(machine, "PROCESSORS", tmp_path / "cpuinfo")
    assert machine.processor_name() == name
