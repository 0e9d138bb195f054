import os
import signal
import socket
import subprocess

import pytest

from tests.support.dashboard import ask
from tests.support.programs import FASTPATH, children_of, is_running

pytestmark = pytest.mark.kernel


def test_the_demo_tells_its_story_and_leaves_nothing_behind(tmp_path, spawn):
    demo = spawn(
        [FASTPATH, "demo", "--listen=127.0.0.1:0"],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    story = ""
    while "Ctrl-C" not in story:
        line = demo.stdout.readline()
        assert line, story
        story += line
    assert story.count("received BounceRegression") == story.count("alert is resolved") == 2
    assert story.count('"chunk_bytes": 32768') == 2
    url, _, code = story.split()[1].partition("/login#code=")
    login = ask(f"{url}/login", "POST", body={"code": code})
    assert login.json["role"] == "admin"
    session = {"Cookie": login.headers["Set-Cookie"].partition(";")[0]}
    assert ask(f"{url}/api/v1/alerts", headers=session).body.count(b'"resolution":"recovered"') == 2

    children = children_of(demo.pid)
    family = children + [grandchild for child in children for grandchild in children_of(child)]
    assert len(family) >= 4
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 0
    assert not [pid for pid in family if is_running(pid)]
    assert list(tmp_path.iterdir()) == []


def test_the_demo_names_a_taken_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = subprocess.run(
            [FASTPATH, "demo", "--listen", address], capture_output=True, text=True
        )
    assert done.returncode == 2
    [sentence] = done.stderr.splitlines()
    assert sentence.startswith(f"fastpath: {address} is taken")
