"""Runs in a guest. Prints how many deployments the daemon saw of each container workload."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fastpath.monitor.control.client import Client
from tests.support.programs import wait_for
from tests.support.suspects import download

runtimes, copier = sys.argv[1:]
image = Path(tempfile.mkdtemp())


def shell(command, **options):
    return subprocess.run(command, shell=True, check=True, stdout=sys.stderr, **options)


def patiently(attempt):
    for _ in range(100):
        assert dockerd.poll() is None
        try:
            return attempt()
        except (OSError, subprocess.CalledProcessError):
            time.sleep(2)
    raise TimeoutError(attempt)


# A client that the host already has may be too new for this Docker, so these go first.
os.environ["PATH"] = f"{runtimes}/usr/bin:{runtimes}/usr/sbin:{os.environ['PATH']}"
os.environ["LD_LIBRARY_PATH"] = (
    f"{runtimes}/usr/lib/x86_64-linux-gnu:{runtimes}/lib/x86_64-linux-gnu"
)
shell(f"cp -r {runtimes}/etc/containers /etc && cp -r {runtimes}/usr/share/containers /usr/share")
shell(f"ln -sf {runtimes}/usr/bin/conmon {runtimes}/usr/sbin/runc /usr/bin")
for folder in ("/var/lib/docker", "/var/lib/containers"):
    shell(f"mkdir -p {folder} && mount -t tmpfs none {folder}")
shutil.copy(copier, image / "files")
(image / "file").write_bytes(bytes(1 << 20))
# By itself, since dockerd would give it too little time to start under emulation.
subprocess.Popen(["containerd"], stdout=sys.stderr)
address = Path("/run/containerd/containerd.sock")
wait_for(address.exists, "containerd", timeout=400, interval=0.5)
options = [f"--containerd={address}", "--bridge=none", "--iptables=false", "--storage-driver=vfs"]
os.environ["DOCKER_RAMDISK"] = "1"
dockerd = subprocess.Popen(["dockerd", *options], stdout=sys.stderr)
fastpath = Path(sys.executable).with_name("fastpath")
daemon = subprocess.Popen([fastpath, "daemon", "--state-dir=/run/state"], stdout=subprocess.PIPE)
assert daemon.stdout.readline()
client = Client("/run/state", timeout=60)

for runtime, cli in (("docker", "docker"), ("podman", "podman --cgroup-manager=cgroupfs")):
    patiently(lambda cli=cli: shell(f"{cli} ps"))
    shell(f"tar -cC {image} . | {cli} import - localhost/files")
    for name, port in (("shop", 8001), ("shop", 8001), ("blog", 8002)):
        shell(
            f"{cli} run -d --network=host --name {runtime}-{name} localhost/files "
            f"/files -listen 127.0.0.1:{port} -file /file"
        )
        patiently(lambda port=port: download(port))
        seen = client.status().readings
        while client.status().readings < seen + 5:
            download(port)
            time.sleep(0.5)
        shell(f"{cli} kill {runtime}-{name} && {cli} rm -f {runtime}-{name}")

# With userns-remap, Docker keeps its containers one folder deeper, and refuses the host's network.
dockerd.terminate()
dockerd.wait()
shell("echo daemon:500000:65536 | tee /etc/subuid /etc/subgid")
dockerd = subprocess.Popen(["dockerd", *options, "--userns-remap=daemon"], stdout=sys.stderr)
patiently(lambda: shell("docker ps"))
shell(f"chmod -R a+rX {image} && tar -cC {image} . | docker import - localhost/files")
for _ in range(2):
    copy = "/files -file /file -sink /copy"
    shell(f"docker run -d --network=none --name remapped localhost/files {copy}")
    seen = client.status().readings
    wait_for(lambda seen=seen: client.status().readings > seen + 8, "readings", 120, 0.5)
    shell("docker kill remapped && docker rm -f remapped")

services = [s for s in client.overview().services if s.service.name == "files"]
print(json.dumps({s.service.workload: len(s.deployments) for s in services}))
