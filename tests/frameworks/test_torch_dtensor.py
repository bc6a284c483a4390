"""DTensor, over two processes that talk through gloo on the loopback interface."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytestmark = pytest.mark.needs(package="torch")

SCRIPT = Path(__file__).with_name("dtensor_cases.py")


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    store = tmp_path_factory.mktemp("dtensor") / "store"

    def run(rank):
        done = subprocess.run(
            [sys.executable, SCRIPT, str(rank), store],
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])  # gloo may print first

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(run, range(2)))


@pytest.mark.parametrize("name", re.findall(r"^def case_(\w+)", SCRIPT.read_text(), re.MULTILINE))
def test_on_both_ranks(endings, name):
    for each in endings:
        assert each[f"case_{name}"] == "passed", each[f"case_{name}"]
