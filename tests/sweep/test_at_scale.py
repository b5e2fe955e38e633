"""Checkpoints, several devices and several processes."""

import errno
import os
import signal
import socket
import stat
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxforms as jf
from jaxforms._base import capacity
from jaxforms._sweep import checkpoint
from jaxforms._sweep.workers import Workers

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
    members, run = [], Workers._run

    def counting(self, task):
        members.extend(task.members)
        return run(self, task)

    monkeypatch.setattr(Workers, "_run", counting)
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_full_disk_damages_no_finished_block(tmp_path, monkeypatch):
    writes = iter(range(4))

    def fsync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(writes, None) is None:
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
    monkeypatch.setattr(capacity, "MOST_SWEEP_BYTES", 10**8)
    rates = np.linspace(0.1, 9, 10**6)
    with pytest.raises(ValueError, match="t_eval"):
        sweep(rates=rates)
    assert 0 < len(solved) <= 4 * os.cpu_count() * 1024 < len(rates)


def test_a_checkpoint_survives_new_comments_and_another_path(tmp_path, solved):
    for path, comments in ("here.py", ""), ("elsewhere/there.py", "# A new comment.\n" * 3):
        jax.clear_caches()
        exec(compile(comments + SWEEP, path, "exec"), moved := {})
        moved["sweep"](checkpoint=tmp_path)
    assert len(solved) == len(RATES)


def test_a_callback_cannot_have_a_checkpoint(tmp_path):
    f = lambda t, u, k: jax.pure_callback(np.cos, t, t) - k * u
    with pytest.raises(ValueError, match="callback into Python, `cos`"):
        sweep(PROBLEM.replace(f=f), checkpoint=tmp_path / "blocks")
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_names_the_version_that_can_finish_it(tmp_path, monkeypatch):
    sweep(checkpoint=tmp_path)
    monkeypatch.setattr(checkpoint, "__version__", "99")
    with pytest.raises(ValueError, match=f"same call with jaxforms {jf.__version__} on jax"):
        sweep(checkpoint=tmp_path)


def on_two_hosts(code):
    """The exit codes of two processes on this machine, with two devices each."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    preamble = f"""
import os, jax
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    "{address}", 2, int(os.environ["RANK"]), cluster_detection_method="deactivate",
    coordinator_bind_address="{address}",
)
assert jax.device_count() == 4
"""
    code = preamble + SWEEP + code
    processes = [start(code, RANK=str(rank), JAX_PLATFORMS="cpu") for rank in range(2)]
    try:
        return [process.wait(300) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.slow
def test_two_hosts_with_two_devices_each(tmp_path):
    code = f"""
for _ in range(2):  # the second time from the checkpoint
    grid = sweep(checkpoint={str(tmp_path / "blocks")!r})
grid.save({str(tmp_path)!r} + f"/{{jax.process_index()}}.npz")
"""
    assert on_two_hosts(code) == [0, 0]
    expected = sweep()([0.3, 1])
    for rank in range(2):
        assert list((tmp_path / "blocks").glob(f"block-{rank}-*.npz"))
        assert_allclose(jf.load(tmp_path / f"{rank}.npz")([0.3, 1]), expected, rtol=1e-13)


@pytest.mark.slow
def test_a_failure_on_one_host_reaches_the_other(tmp_path):
    (tmp_path / "1").touch()  # in the place of the second host's folder
    code = f"""
import pytest
rank = jax.process_index()
message = "cannot make" if rank else "failed on host 1, with FileExistsError.*cannot make"
with pytest.raises(OSError if rank else RuntimeError, match=message):
    sweep(checkpoint={str(tmp_path)!r} + f"/{{rank}}")
np.testing.assert_allclose(sweep().u_end, np.exp(-RATES))  # They are still in step.
"""
    assert on_two_hosts(code) == [0, 0]
