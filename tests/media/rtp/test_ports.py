import pytest

from trunkline.media.rtp import ports


@pytest.fixture(autouse=True)
def every_port_is_free(monkeypatch):
    monkeypatch.setattr(ports, "_bind", lambda host, port, stack: port)


def test_processes_start_at_different_ports():
    assert len({ports.Ports(10_000, 20_000).open("", 1)[0] for _ in range(20)}) > 1


def test_every_port_is_used_before_one_is_used_again():
    pool = ports.Ports(10_000, 10_009)
    used = [pool.open("", 1)[0] for _ in range(10)]
    assert sorted(used[:5]) == [*range(10_000, 10_010, 2)] and used[:5] == used[5:]
