import pytest

from streamols._core import threads

V1 = "3:cpu,cpuacct:/pod/box\n1:memory:/other"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/box", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "800000 100000"}, 3),
        ("0::/", {"cpu.max": "nonsense"}, None),
        (V1, {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        (
            V1,
            {"cpu,cpuacct/pod/box/cpu.cfs_quota_us": "4000", "cpu,cpuacct/pod/box/cpu.cfs_period_us": "1000"},
            4,
        ),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_the_tightest_quota_of_a_control_group_counts(tmp_path, membership, files, expected):
    for name, text in ({"membership": membership} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cpu_quota(str(tmp_path), str(tmp_path / "membership")) == expected


def test_a_quota_caps_the_default_threads(monkeypatch):
    monkeypatch.setattr(threads, "cpu_quota", lambda: 1)
    assert threads.default_threads() == 1


def test_the_quota_is_read_once():
    threads.default_threads()
    misses = threads.cpu_quota.cache_info().misses
    threads.default_threads()
    assert threads.cpu_quota.cache_info().misses == misses
