"""Programs that the catalogue does not know: what is measured is told, and nothing is made up."""

import hashlib
import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import conda, packaged, suspects
from tests.support.answers import advice, answer
from tests.support.daemon import Daemon
from tests.support.lineup import Lineup
from tests.support.programs import FASTPATH, free_port, peer, wait_for, wait_for_port
from tests.support.runtimes import SOURCES
from tests.support.traffic import Load

pytestmark = pytest.mark.kernel
REGISTRY = """
version: 0.1
log: {{level: error, accesslog: {{disabled: true}}}}
storage: {{filesystem: {{rootdirectory: {folder}}}}}
http: {{addr: "127.0.0.1:{port}", secret: none}}
"""


def test_the_size_of_a_small_file_is_not_a_buffers(tmp_path):
    rng = random.Random(0)
    sizes = [
        rng.choice([rng.randrange(16 << 10, 20 << 10), rng.randrange(60 << 10)]) for _ in range(200)
    ]
    with Lineup(tmp_path / "run") as lineup:
        port = packaged.nginx(lineup, "nginx", tmp_path, "sendfile off;", times=0)
        for size in sizes:
            (tmp_path / "file").write_bytes(rng.randbytes(size))
            suspects.download(port, suspects.GET)
    assert lineup["nginx"].diagnosis.verdict == "bouncing"
    assert lineup["nginx"].chunk_bytes in (None, 32 << 10)


def _dotnet(folder):
    """Compiled by the SDK's compiler itself, since a build would ask a registry for packages."""
    home = conda.environment("dotnet", ["dotnet-sdk", "dotnet-runtime"]) / "lib/dotnet"
    (runtime,) = home.glob("shared/Microsoft.NETCore.App/*")
    (compiler,) = home.glob("sdk/*/Roslyn/bincore/csc.dll")
    libraries = [f"-r:{each}" for each in runtime.glob("System.*.dll") if "Native" not in each.name]
    dotnet = [peer("env"), "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", home / "dotnet"]
    output = f"-out:{folder}/Pump.dll"
    subprocess.run([*dotnet, compiler, output, *libraries, SOURCES / "Pump.cs"], check=True)
    framework = {"name": "Microsoft.NETCore.App", "version": runtime.name}
    settings = json.dumps({"runtimeOptions": {"framework": framework}})
    (folder / "Pump.runtimeconfig.json").write_text(settings)
    return [*dotnet, folder / "Pump.dll"]


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("runtime", ["dotnet", "erlang"])
def test_a_managed_runtime_is_not_c(tmp_path, file, runtime):
    erlang = [peer("escript"), SOURCES / "pump.escript"]
    command = erlang if runtime == "erlang" else _dotnet(tmp_path)
    with Lineup(tmp_path / "run") as lineup:
        _, port = suspects.start(lineup.spawn, command, "-", file)
        for _ in range(4):
            suspects.download(port)
    (finding,) = (found for found in lineup.outcome.programs if found.runtime == runtime)
    assert finding.diagnosis.verdict in ("bouncing", "rebuffering")
    assert (finding.diagnosis.culprit, answer(finding.diagnosis)) == (None, [])


def _minio(lineup, folder, file):
    program, port = conda.environment("minio", ["minio-server"]) / "bin/minio", free_port()
    settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "1"}
    settings |= {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": "not-a-secret"}
    command = [program, "server", "--quiet", f"--address=127.0.0.1:{port}", folder / "data"]
    lineup.spawn(command, env=settings | {"HOME": str(folder)}, stdout=subprocess.DEVNULL)
    curl = [peer("curl"), "-sfo/dev/null", "--noproxy", "*", "-u", "tester:not-a-secret"]
    curl += ["--aws-sigv4", "aws:amz:us-east-1:s3", "-Hx-amz-content-sha256: UNSIGNED-PAYLOAD"]
    bucket = f"http://127.0.0.1:{port}/bucket"
    wait_for(lambda: not subprocess.call([*curl, "-XPUT", bucket]), "the bucket", 120, 0.5)
    subprocess.run([*curl, "-T", file, f"{bucket}/file"], check=True)
    for _ in range(20):  # For a range, it reads the whole of each block.
        subprocess.run([*curl, "-r", "500000-1600000", f"{bucket}/file"], check=True)


def _postgres(lineup, folder, file):
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None), free_port()
    if programs is None:
        pytest.skip("PostgreSQL is not installed")
    data = lineup.enter_context(tempfile.TemporaryDirectory())
    shutil.chown(data, "nobody")
    options = {"user": "nobody", "cwd": data, "stdout": subprocess.DEVNULL}
    subprocess.run([programs / "initdb", "-N", "-Atrust", "-Utester", data], check=True, **options)
    settings = ["-h127.0.0.1", f"-p{port}", f"-k{data}", "-F", "-B128"]
    lineup.spawn([programs / "postgres", "-D", data, *settings], **options)
    client = ["-h127.0.0.1", f"-p{port}", "-Utester"]
    wait_for(lambda: not subprocess.call([programs / "pg_isready", "-q", *client]), "it", 60, 0.5)
    subprocess.run([programs / "pgbench", *client, "-iq", "postgres"], check=True)
    scan = "-cselect aid, bid from pgbench_accounts"
    subprocess.run([programs / "psql", *client, *[scan] * 8, "postgres"], check=True, **options)


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("run", [_minio, _postgres], ids=["minio", "postgres"])
def test_reading_more_than_is_sent_is_not_compression(tmp_path, file, run):
    with Lineup(tmp_path / "run") as lineup:
        run(lineup, tmp_path, file)
    finding = lineup[run.__name__.lstrip("_")]
    assert finding.diagnosis.verdict == "rebuffering"
    assert finding.diagnosis.culprit is None or finding.diagnosis.culprit.found_by == "undecided"
    assert "compress" not in f"{finding.diagnosis.summary} {advice(finding.diagnosis)}"
    assert "loop" not in advice(finding.diagnosis)


@pytest.mark.full
@pytest.mark.timeout(300)
def test_explain_and_the_report_name_the_same_copy_in_a_registry(tmp_path, file):
    digest, store = hashlib.sha256(file.read_bytes()).hexdigest(), tmp_path / "docker/registry/v2"
    blob = store / f"blobs/sha256/{digest[:2]}/{digest}/data"
    link = store / f"repositories/app/_layers/sha256/{digest}/link"
    for path, content in (blob, file.read_bytes()), (link, f"sha256:{digest}".encode()):
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    target = SimpleNamespace(port=free_port())
    (config := tmp_path / "registry.yml").write_text(
        REGISTRY.format(folder=tmp_path, port=target.port)
    )

    def reported():
        command = [FASTPATH, "report", "--json", "--state-dir", daemon.state_dir]
        rows = json.loads(subprocess.check_output(command))["services"]
        causes = (row["causes"] for row in rows if row["service"]["name"] == "docker-registry")
        return next((each[0]["diagnosis"]["culprit"] for each in causes if each), None)

    with Daemon(tmp_path) as daemon:
        server = daemon.spawn([peer("docker-registry"), "serve", config])
        wait_for_port(target.port)
        with Load(target, 16, f"GET /v2/app/blobs/sha256:{digest} HTTP/1.0\r\n\r\n".encode()):
            explain = [FASTPATH, "explain", "--json", str(server.pid)]
            explained = json.loads(subprocess.check_output(explain))["programs"][0]["diagnosis"]
            culprit = wait_for(reported, "the report's culprit", 120, 2)
    assert culprit == explained["culprit"]
    assert culprit["caller"].endswith(".ServeBlob")
