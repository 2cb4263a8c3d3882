"""Every Python example in the README and the manual runs."""

import json
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.model.files import TABLE

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "docs/deploy.md"
MLFLOW = ROOT / "docs/mlflow.md"  # It has a test of its own, in other processes.
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8")) and p != MLFLOW],
    ids=lambda page: page.name,
)
@pytest.mark.filterwarnings("ignore:The time limit")  # Only on a slow machine.
@pytest.mark.usefixtures("closing_sqlite")
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(example, str(page), "exec"), namespace)


def test_the_service_starts_and_answers(tmp_path):
    [source] = (e for e in EXAMPLE.findall(DEPLOY.read_text("utf-8")) if "FastAPI()" in e)
    (tmp_path / "service.py").write_text(source)
    shutil.copy(TABLE.with_name("exposure.starhull"), tmp_path / "loans.starhull")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "service:app", f"--fd={listener.fileno()}"]
        server = subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()])
        address = listener.getsockname()

    def post(record):
        with closing(HTTPConnection(*address, timeout=200)) as connection:
            connection.request(
                "POST", "/predict", json.dumps(record), {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            return response.status, json.load(response)

    try:
        usual = {"prediction": pytest.approx(30, 1e-4)}
        assert post({"area": "town", "years": 10}) == (200, usual)
        with ThreadPoolExecutor(8) as threads:
            records = [{"area": area, "years": 10} for area in ["town", "moon"] * 40]
            answers = [answer for _, answer in threads.map(post, records)]
        assert [len(answer.get("warnings", ())) for answer in answers] == [0, 1] * 40
        assert "unseen" in answers[1]["warnings"][0]
        status, answer = post({"area": "town", "years": "many"})
        assert (status, "'many'" in answer["detail"]) == (422, True)
    finally:
        server.terminate()
        server.wait()
