"""Checkpoints, several devices and several processes."""

import errno
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from jaxforms.sweeps import executor
from numpy.testing import assert_allclose, assert_array_equal

import jaxforms as jf

SWEEP = """
import jax, numpy as np, jaxforms as jf
problem = jf.ODE(lambda t, u, k: -k * jax.nn.relu(u), (0, 1), 1, 1)
RATES = np.linspace(0.1, 9, 5001)
def sweep(problem=problem, rates=RATES, **options):
    return jf.sweep(problem, {"args.0": rates}, **options)
"""
exec(SWEEP, shared := {})
sweep, PROBLEM, RATES = shared["sweep"], shared["problem"], shared["RATES"]


def start(code, **environment):
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | environment)


@pytest.fixture
def solved(monkeypatch):
    """The members that are really solved."""
    members, run = [], executor._Workers._run_block

    def counting(self, k, group, own, runner):
        members.extend(own)
        return run(self, k, group, own, runner)

    monkeypatch.setattr(executor._Workers, "_run_block", counting)
    return members


@pytest.mark.slow
def test_a_killed_sweep_resumes(tmp_path, solved):
    process = start(f"{SWEEP}\nsweep(checkpoint={str(tmp_path)!r}, max_length=2e-3, t_eval=[1])")
    while not list(tmp_path.glob("block-*.npz")) and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(signal.SIGKILL)
    process.wait()
    kept = sum(len(np.load(path)["members"]) for path in tmp_path.glob("block-*.npz"))
    grid = sweep(checkpoint=tmp_path, max_length=2e-3, t_eval=[1])
    assert 0 < kept == len(RATES) - len(solved)
    assert_allclose(grid.u_eval[:, 0], np.exp(-RATES))


def test_a_different_sweep_is_refused(tmp_path, solved):
    first = sweep(checkpoint=tmp_path)
    assert_array_equal(sweep(checkpoint=str(tmp_path))(0.3), first(0.3))
    assert len(solved) == len(RATES)
    others = [
        {"rates": RATES + 1e-9},
        {"rtol": 1e-7},
        {"points": 9},
        {"problem": PROBLEM.replace(f=lambda t, u, k: -k * abs(u))},
    ]
    for other in others:
        with pytest.raises(ValueError, match="different sweep"):
            sweep(checkpoint=tmp_path, **other)


def test_a_full_disk_damages_no_finished_block(tmp_path, monkeypatch):
    writes = iter(range(4))

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match=r"cannot write .* No space left"):
            sweep(checkpoint=tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    assert_allclose(sweep(checkpoint=tmp_path).u_end, np.exp(-RATES))
    with pytest.raises(OSError, match="cannot make the checkpoint folder"):
        sweep(checkpoint=tmp_path / "checkpoint.npz" / "below a file")


def test_a_result_too_large_is_refused_early(monkeypatch, solved):
    monkeypatch.setattr(executor, "MOST_RESULT_BYTES", 10**5)
    with pytest.raises(ValueError, match="t_eval"):
        sweep()


@pytest.mark.slow
def test_two_processes_with_two_devices_each(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    code = f"""
import os, jax
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    "{address}", 2, int(os.environ["RANK"]), cluster_detection_method="deactivate",
    coordinator_bind_address="{address}",
)
{SWEEP}
assert jax.device_count() == 4
for _ in range(2):  # the second time from the checkpoint
    grid = sweep(checkpoint={str(tmp_path / "blocks")!r})
grid.save({str(tmp_path)!r} + f"/{{jax.process_index()}}.npz")
"""
    processes = [start(code, RANK=str(rank), JAX_PLATFORMS="cpu") for rank in range(2)]
    try:
        expected = sweep()
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    for rank in range(2):
        assert list((tmp_path / "blocks").glob(f"block-{rank}-*.npz"))
        assert_allclose(jf.load(tmp_path / f"{rank}.npz")([0.3, 1]), expected([0.3, 1]), rtol=1e-13)
