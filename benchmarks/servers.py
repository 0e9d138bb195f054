"""The bundled server and proxy against nginx, HAProxy and Go, pinned and interleaved.

.venv/bin/python -m benchmarks.servers [--rounds N] [--size MIB]
"""

import argparse
import ctypes
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from fastpath.server.bench.client import download
from fastpath.server.bench.rig import Peer, Rig
from tests.support.crowd import descriptors, download_at_once, peak_mib
from tests.support.programs import FASTPATH, free_port, peer, wait_for, wait_for_port

CROWD = 1000
PIDFD_GETFD = 438
NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log off; sendfile on; keepalive_requests 100000000;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{ listen 127.0.0.1:{port}; root {folder}; }}
}}
"""
HAPROXY = """
global
    nbthread 1
    maxconn 1000
    tune.pipesize 1048576
listen relay
    mode tcp
    bind 127.0.0.1:{port}
    option splice-request
    option splice-response
    timeout connect 5s
    timeout client 60s
    timeout server 60s
    server origin {origin}
"""
TARGETS = [
    ("fastpath serve", "nginx", 1.0),
    ("fastpath serve", "nginx, Reno", 1.0),
    ("fastpath proxy", "HAProxy", 1.0),
    ("fastpath proxy", "HAProxy, Reno", 1.0),
    ("fastpath proxy", "Go io.Copy", 0.6),
]


def configured(rig, command, template, **values):
    port, path = free_port(), rig.folder / f"{Path(command[0]).name}.conf"
    path.write_text(template.format(folder=rig.folder, port=port, **values))
    process = rig.spawn([*command, path])
    wait_for_port(port)
    time.sleep(0.2)  # for it to close that connection
    return Peer(process, port)


def with_reno(server):
    """Ours choose Reno on loopback. These peers have no setting for it, so it is set for them."""
    pid = server.process.pid
    with open(os.pidfd_open(pid)) as process:
        for path in Path(f"/proc/{pid}/fd").iterdir():
            if not path.is_socket():
                continue
            fd = ctypes.CDLL(None).syscall(PIDFD_GETFD, process.fileno(), int(path.name), 0)
            with socket.socket(fileno=fd) as own:
                if own.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    own.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    return server


def serve(rig, **placement):
    return rig.start([FASTPATH, "serve", rig.folder, "--listen", "127.0.0.1:0"], **placement)


def proxy(rig, origin):
    return rig.start([FASTPATH, "proxy", "--listen", "127.0.0.1:0", "--upstream", origin.address])


def verdict(met):
    return "met" if met else "MISSED"


def spread(values, digits=0):
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def cost_per_byte(peers, rounds):
    runs = {name: [] for name in peers}
    for server in peers.values():
        download(server)
    for number in range(rounds):
        for name in list(peers)[:: -1 if number % 2 else 1]:
            runs[name].append(download(peers[name]))
    for name, results in runs.items():
        speed, cpu = zip(*results, strict=True)
        print(f"{name:15} {spread(cpu)} ms of CPU per GiB, {spread(speed)} MiB/s")
    for ours, theirs, target in TARGETS:
        pairs = zip(runs[ours], runs[theirs], strict=True)
        ratios = [a.cpu_ms_per_gib / b.cpu_ms_per_gib for a, b in pairs]
        met = statistics.median(ratios) <= target
        print(f"{ours} / {theirs}: {spread(ratios, 2)}, target at most {target}: {verdict(met)}")
        yield met


def small_files(peers, rounds):
    rates = {"fastpath serve": [], "nginx": []}
    for _ in range(rounds):
        for name, found in rates.items():
            url = f"http://{peers[name].address}/small"
            output = subprocess.check_output([peer("wrk"), "-t1", "-c32", "-d2s", url], text=True)
            assert "Non-2xx" not in output and "Socket errors" not in output, output
            found.append(float(re.search(r"Requests/sec:\s*([\d.]+)", output)[1]))
    for name, found in rates.items():
        print(f"{name:15} {spread(found)} requests/s of a 1 KiB file")
    ratios = [a / b for a, b in zip(*rates.values(), strict=True)]
    print(f"fastpath serve / nginx: {spread(ratios, 2)}, no target")


def crowd(rig):
    content = os.urandom(1 << 20)
    (rig.folder / "crowd").write_bytes(content)
    origin = serve(rig)
    servers = {"fastpath serve": origin, "fastpath proxy": proxy(rig, origin)}
    for name, server in servers.items():
        pid = server.process.pid
        download_at_once(server.port, "/crowd", content, 1)
        before = descriptors(pid)
        right = download_at_once(server.port, "/crowd", content, CROWD)
        try:
            wait_for(lambda: descriptors(pid) <= before, "descriptors to close", 10)  # noqa: B023
        except AssertionError as error:
            print(error)
        leaked, memory = max(descriptors(pid) - before, 0), peak_mib(pid)
        met = right == CROWD and memory <= 100 and not leaked
        print(
            f"{name}, {CROWD} connections: {memory:.0f} MiB (target at most 100), "
            f"{right} right checksums, {leaked} descriptors leaked: {verdict(met)}"
        )
        yield met


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--size", type=int, default=512, metavar="MIB")
    args = parser.parse_args()
    for name in ("nginx", "haproxy", "go", "wrk"):
        if not shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
            sys.exit(f"{name} is not installed; run scripts/test once to get the peers")
    with Rig(args.size << 20) as rig:
        originals, go_version = rig.build_go()
        origin = serve(rig, beside_client=True)
        nginx = [peer("nginx"), "-e", "stderr", "-c"], NGINX
        haproxy = [peer("haproxy"), "-f"], HAPROXY
        peers = {
            "fastpath serve": serve(rig),
            "nginx": configured(rig, *nginx),
            "nginx, Reno": with_reno(configured(rig, *nginx)),
            "fastpath proxy": proxy(rig, origin),
            "HAProxy": configured(rig, *haproxy, origin=origin.address),
            "HAProxy, Reno": with_reno(configured(rig, *haproxy, origin=origin.address)),
            "Go io.Copy": rig.start([originals, "relay", "raw", 32 << 10, origin.address]),
        }
        print(
            f"{args.size} MiB, median (range) of {args.rounds} rounds, {go_version}; server on CPU "
            f"{rig.server_cpu}, client and the proxies' origin on CPU {rig.client_cpu}"
        )
        results = list(cost_per_byte(peers, args.rounds))
        small_files(peers, min(args.rounds, 3))
        results += crowd(rig)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
