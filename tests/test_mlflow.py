"""The manual's recipe logs, loads and serves a model, against a store in a scratch folder."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

import starhull
from tests.test_docs import EXAMPLE, MLFLOW, ROOT

CHECKS = """
run = mlflow.get_run(logged.run_id)
assert run.data.metrics["roc_auc"] == scores.metrics["roc_auc"]
assert run.data.metrics["roc_auc_low"] == scores.metric_intervals["roc_auc"][0]
assert run.data.params["positive"] == "bad"
assert [f.path for f in mlflow.MlflowClient().list_artifacts(logged.run_id)] == ["credit.html"]
assert loaded.predict(loans[:50]).equals(model.predict(loans[:50]))
assert last_month.summary.origin == model.summary.origin
"""


def post(port, body, server):
    """Waits for the server to start."""
    while server.poll() is None:
        with closing(HTTPConnection("127.0.0.1", port, timeout=200)) as connection:
            try:
                connection.request(
                    "POST", "/invocations", body, {"Content-Type": "application/json"}
                )
                return json.load(connection.getresponse())
            except ConnectionRefusedError:
                time.sleep(0.1)
    return pytest.fail("The server ended.")


def test_the_recipe_logs_loads_and_serves(tmp_path, monkeypatch):
    page = MLFLOW.read_text("utf-8")
    wrapper, *steps = EXAMPLE.findall(page)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("starhull_model.py").write_text(wrapper)
    subprocess.run([sys.executable, "-c", "\n".join([*steps, CHECKS])], check=True)
    assert not list(tmp_path.rglob("*.pkl"))

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve, curl = re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    body = re.search(r"-d '(.*)'", curl, re.DOTALL)[1]
    server = subprocess.Popen(["sh", "-c", serve.replace("5001", str(port))], process_group=0)
    try:
        [answer] = post(port, body, server)["predictions"]
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()
    [record] = json.loads(body)["dataframe_records"]
    assert answer == pytest.approx(starhull.load("credit.starhull").predict_one(record))
