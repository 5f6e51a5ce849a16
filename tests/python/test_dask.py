"""Sweeps on a real scheduler with worker processes, each in a folder of its own, on loopback."""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import gengap
import pandas as pd
import pytest
from distributed import Client, Worker

STUDY = """
run = { data = "digits.npz", epochs = 40, only = "margin,distance" }
grid = { arch = ["mlp:16", "mlp:64"], lr = [0.1, 1e9], dropout = [0.0, 0.5], seed = [0, 1] }
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client, and the workers' processes by name."""
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    with ExitStack() as stack:

        def start(role, *words):
            line = [sys.executable, "-m", f"distributed.cli.dask_{role}", *words]
            line += [f"--scheduler-file={file}", "--host=127.0.0.1", "--no-dashboard"]
            line += ["--dashboard-address=127.0.0.1:0"]
            process = stack.enter_context(subprocess.Popen(line, cwd=tmp_path_factory.mktemp(role)))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port=0")
        workers = {it: start("worker", f"--name={it}", "--nthreads=1", "--no-nanny") for it in "ab"}
        client = Client(scheduler_file=str(file), set_as_default=False, timeout=120)
        stack.enter_context(client).wait_for_workers(2, timeout=120)
        yield client, workers


def results(folder):
    return pd.read_csv(Path(folder, "results.csv"))


def test_a_sweep_with_a_worker_killed_gives_the_local_results(cluster, digits, command):
    client, workers = cluster
    Path("study.toml").write_text(STUDY)

    def kill():
        def is_busy(dask_scheduler):
            return any(it.name == "a" and it.processing for it in dask_scheduler.workers.values())

        while not (
            any(Path("out").glob("runs/*/record.json")) and client.run_on_scheduler(is_busy)
        ):
            time.sleep(0.005)
        workers["a"].kill()

    threading.Thread(target=kill, daemon=True).start()
    with pytest.warns(gengap.GengapWarning, match="8 of 16 trials failed"):
        gengap.sweep("study.toml", "out", client=client)
    assert workers["a"].wait(10) != 0
    gengap.sweep("study.toml", "local")
    pd.testing.assert_frame_equal(results("out"), results("local"), check_exact=True)
    for file in Path("local").glob("runs/*/model.safetensors"):
        assert Path("out", *file.parts[1:]).read_bytes() == file.read_bytes()
    assert command(f"measure {Path('out', *file.parts[1:3])}")["spec"]["data"] == "digits.npz"


def test_the_command_runs_any_study_on_the_cluster(cluster, digits):
    Path("ratings.csv").write_text("".join(f"{i % 9},{i % 11},{i % 5}\n" for i in range(99)))
    studies = {
        "complete": 'run = { ratings = "ratings.csv", test_fraction = 0.2 }\ngrid.rank = [1, 2]',
        "certify": 'run = { data = "digits.npz", arch = "linear" }\ngrid.posterior_epochs = [1, 2]',
    }
    for name, study in studies.items():
        Path("study.toml").write_text(f'command = "{name}"\n{study}')
        line = [sys.executable, "-m", "gengap", "sweep", "study.toml", f"--out={name}", "--json"]
        line += ["--executor=dask", f"--scheduler={cluster[0].scheduler.address}", "--jobs=1"]
        assert json.loads(subprocess.check_output(line))["runs"] == 2
        pd.testing.assert_frame_equal(results(name), results(gengap.sweep("study.toml")))
    assert all(gengap.verify(run).verified for run in Path("certify/runs").iterdir())


def test_an_interrupted_sweep_frees_the_workers(cluster):
    client = cluster[0]

    def busy():
        return sum(client.run(lambda dask_worker: len(dask_worker.active_keys)).values())

    Path("s.toml").write_text('run = { data = "digits", arch = "mlp:64", epochs = 10000000 }')
    line = [sys.executable, "-m", "gengap", "sweep", "s.toml", "--out=out", "--executor=dask"]
    with subprocess.Popen([*line, f"--scheduler={client.scheduler.address}"]) as process:
        while not busy() and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
    assert process.returncode == 130
    deadline = time.monotonic() + 60
    while busy() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not busy()


def test_without_a_scheduler_a_cluster_is_started_here(digits):
    study = {"run": {"data": digits[0], "epochs": 2}, "grid": {"arch": ["linear", "mlp:8"]}}
    found, expected = gengap.sweep(study, executor="dask"), gengap.sweep(study)
    assert found.to_pandas().gap_loss.tolist() == expected.to_pandas().gap_loss.tolist()


def test_a_worker_finds_the_labels_beside_a_file_of_images(cluster):
    pixels = bytes([0, 0, 8, 2, 0, 0, 0, 20, 0, 0, 0, 2, *range(40)])
    Path("train-images-idx3-ubyte").write_bytes(pixels)
    Path("train-labels-idx1-ubyte").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 20, *[0, 1] * 10]))
    Path("s.toml").write_text('run = { data = "train-images-idx3-ubyte", arch = "linear" }')
    gengap.sweep("s.toml", "out", client=cluster[0])
    assert results("out").failure.isna().all()


def test_the_scheduler_needs_no_gengap():
    hide = (
        "import sys; sys.modules['gengap'] = None; from distributed.cli.dask_scheduler import main"
    )
    line = "--host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0"
    line += " --scheduler-file s.json"
    with subprocess.Popen([sys.executable, "-c", f"{hide}; main()", *line.split()]) as scheduler:
        try:
            with Client(scheduler_file="s.json") as client:

                async def start():
                    return await Worker(
                        client.scheduler.address, host="127.0.0.1", dashboard_address="127.0.0.1:0"
                    )

                worker = client.sync(start)
                study = {"run": {"data": "digits", "arch": "linear", "epochs": 1}}
                assert gengap.sweep(study, client=client).runs == 1
                client.sync(worker.close)
        finally:
            scheduler.kill()
