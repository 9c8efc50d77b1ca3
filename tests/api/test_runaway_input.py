"""Input that once hung a process or filled its memory. Each case has a process of its own."""

import subprocess
import sys

import pytest

PRELUDE = """
import os, signal, threading, numpy as np, streamols as so
rng = np.random.default_rng(0)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="forks, or limits the address space")


def output(program):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + program], capture_output=True, text=True, timeout=40
    )
    assert done.returncode == 0, done.stderr[-500:]
    return done.stdout


def test_a_formula_that_expands_without_end_is_refused():
    program = """
data = {f"x{j}": rng.normal(size=50) for j in range(40)} | {"y": rng.normal(size=50)}
product = "*".join(f"x{j}" for j in range(20))
crossed = ":".join("(" + "+".join(f"x{j}" for j in range(k, k + 5)) + ")" for k in range(0, 40, 5))
for right in ["(.)**6", "(.)**1000", product, crossed]:
    try:
        so.regress(data, formula=f"y ~ {right}")
    except ValueError as error:
        print("terms" in str(error))
"""
    assert output(program).split() == ["True"] * 4


@on_linux
def test_ids_in_small_chunks_are_refused_in_little_memory():
    program = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
chunks = (
    {"y": rng.normal(size=500), "customer": [f"c{k}" for k in range(start, start + 500)]}
    for start in range(0, 100_000, 500)
)
try:
    so.regress(chunks, "y", n_threads=1)
except ValueError as error:
    print(error)
"""
    assert "customer" in output(program)


@on_linux
def test_a_child_forked_during_another_threads_fit_finishes():
    program = """
import sys
sys.setswitchinterval(1e-5)
data = {"y": rng.normal(size=2000), "g": rng.choice([f"level {k}" for k in range(40)], 2000)}
fit, stop = lambda: so.regress(data, "y").std_errors, threading.Event()
fit()
def busy():
    while not stop.is_set():
        fit()
(thread := threading.Thread(target=busy)).start()
for _ in range(40):
    if not (child := os.fork()):
        signal.alarm(15)
        fit()
        os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        break
stop.set()
thread.join()
print(status)
"""
    assert output(program).strip() == "0"
