"""Runs in the guest: starts the node, and then does the jobs that the test leaves in the share."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

ADDRESS, OUTSIDE, PODS = "10.0.2.15", "10.0.2.100", "10.88.0.0/24"
API_SERVICE = "10.96.0.1"  # where pods look for the API server
API_PORT, WEBHOOK_PORT, MONITOR_PORT, WORKLOAD_PORT = 6443, 5001, 9470, 8080

_SETUP = """
modprobe -a virtio_net virtio_blk ext4 veth
ip link set eth0 up
ip address add {address}/24 dev eth0
ip address add {api}/32 dev lo
mount --make-rshared /
mount -t securityfs none /sys/kernel/security
ln -sf {runtime}/sbin/apparmor_parser /sbin
cp -r {runtime}/etc/apparmor* /etc
cp -r {runtime}/usr/share/apparmor-features /usr/share
for folder in /var/lib/kubelet /var/log; do
    mkdir -p $folder
    mount -t tmpfs -o mode=755 none $folder
done
mkdir -p /var/lib/containerd /var/log/pods
mount -t ext4 /dev/vda /var/lib/containerd
mount --bind {share}/pods /var/log/pods
rm -rf /var/lib/fastpath
"""


def main(share, runtime, tools, name):
    share = Path(share)
    os.environ["PATH"] = f"{runtime}/usr/bin:{runtime}/usr/sbin:{os.environ['PATH']}"
    os.environ["GOGC"] = "400"  # spares the emulated CPU
    setup = _SETUP.format(address=ADDRESS, api=API_SERVICE, runtime=runtime, share=share)
    subprocess.run(["sh", "-ec", setup], check=True)

    def start(name, *command):
        with open(share / f"{name}.log", "w") as log:
            return subprocess.Popen(command, stdout=log, stderr=log)

    def pod(role):
        return (share / f"{role}.address").read_text()

    containerd = start("containerd", "containerd", f"--config={share}/containerd.toml")
    while not Path("/run/containerd/containerd.sock").exists():
        assert containerd.poll() is None, (share / "containerd.log").read_text()
        time.sleep(1)
    kubelet = start(
        *("kubelet", f"{tools}/kubelet", f"--config={share}/kubelet.json"),
        *(f"--kubeconfig={share}/kubelet.kubeconfig", f"--hostname-override={name}"),
        *(f"--node-ip={ADDRESS}", "--housekeeping-interval=10m"),
    )
    background(relay, WEBHOOK_PORT, lambda: OUTSIDE)
    background(relay, API_PORT, lambda: OUTSIDE, (API_SERVICE, 443))
    background(relay, MONITOR_PORT, lambda: pod("monitor"))
    background(download, lambda: pod("load"))
    while not (share / "stop").exists():
        for process, log in (containerd, "containerd.log"), (kubelet, "kubelet.log"):
            assert process.poll() is None, (share / log).read_text()
        for job in (share / "jobs").glob("*.sh"):
            background(do, job.rename(job.with_suffix(".running")))
        time.sleep(1)


def background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def do(job):
    done = subprocess.run(["sh", "-e", job], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    job.write_text(json.dumps([done.returncode, done.stdout.decode(errors="replace")]))
    job.rename(job.with_suffix(".done"))


def download(address):
    while True:
        with (
            contextlib.suppress(OSError),
            socket.create_connection((address(), WORKLOAD_PORT), timeout=5) as connection,
        ):
            while connection.recv(1 << 20):
                pass
        time.sleep(0.5)


def relay(port, address, front=None):
    """Pods have no route out of the guest, nor the test one to them."""

    def pump(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def serve(client):
        with (
            contextlib.suppress(OSError),
            client,
            socket.create_connection((address(), port)) as upstream,
        ):
            background(pump, client, upstream)
            pump(upstream, client)

    with socket.create_server(front or (ADDRESS, port)) as listener:
        while True:
            background(serve, listener.accept()[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
