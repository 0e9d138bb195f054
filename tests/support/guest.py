"""Runs a command as root in a QEMU guest, on one of Debian's kernels.

The guest sees this machine's whole file system under a layer in memory, so it can change anything
and harm nothing. /tmp and /run start empty, but for the folder passed as `share`, which is the
same folder on both sides. It has loopback and no other network. It is emulated, about twenty times
slower than the host, so do much in one boot and time nothing.

An arm64 guest cannot run this machine's programs. Its root is a tree of Debian's arm64 packages, in
which it sees only the checkout, its cache and the tests' Python environment.
"""

import compileall
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import kernels
from tests.support.programs import CACHE, ROOT, peer

_BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")

_MACHINES = {
    "amd64": ("qemu-system-x86_64", "ttyS0", ["-cpu", "Westmere"]),
    "arm64": ("qemu-system-aarch64", "ttyAMA0", ["-machine", "virt", "-cpu", "cortex-a57"]),
}

_INIT = """#!/busybox sh
set -e
/busybox mkdir -p /bin /host /layer /new
/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
plan9="-t 9p -o trans=virtio,version=9p2000.L,msize=512000"
mount $plan9,ro,cache=loose host /host
mount -t tmpfs layer /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host{tree},upperdir=/layer/upper,workdir=/layer/work root /new
cd /new
mkdir -p dev etc proc root run sys tmp
mount -t proc proc proc
mount -t sysfs sys sys
mount -t cgroup2 cgroup sys/fs/cgroup
mount -t debugfs debug sys/kernel/debug
mount -t tracefs tracing sys/kernel/tracing
mount -t devtmpfs dev dev
mkdir -p dev/shm dev/pts lib/modules/{release}
mount -t devpts pts dev/pts
ln -s /proc/self/fd dev/fd
for folder in run tmp dev/shm; do mount -t tmpfs empty $folder; done
mkdir -p run/guest .{share}
mount -o bind /host{modules} lib/modules/{release}
for folder in {hidden}; do mkdir -p ".$folder"; mount -o bind "/host$folder" ".$folder"; done
mount $plan9 job run/guest
mount $plan9 share .{share}
rm -f .dockerenv etc/hostname
: >etc/fstab
ip link set lo up
hostname guest
exec switch_root /new {init}
"""

_JOB = """export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8
cd {root}
{command} </dev/null >/run/guest/stdout 2>/run/guest/stderr
echo $? >/run/guest/status
sync
exec busybox reboot -f
"""

_UNIT = """[Unit]
Requires=basic.target
After=basic.target
[Service]
ExecStart=/bin/sh /run/guest/job
"""


def run(series, command, *, share=None, systemd=False, timeout=600, options=(), arm64_root=None):
    """Boot the newest kernel of a series, such as "6.12", and run `command` in the checkout.

    Returns a CompletedProcess with text output. With `systemd`, that is PID 1 and the command runs
    as guest.service. Otherwise a shell is, which reaps orphans. `options` are added to QEMU's.
    """
    kernel = kernels.fetch(series, "arm64" if arm64_root else "amd64")
    command = [str(word) for word in command]
    for package in ("base", "cli", "monitor", "probes", "web"):
        compileall.compile_dir(ROOT / package, quiet=2)  # or the guest would, on every boot
    with tempfile.TemporaryDirectory(prefix="guest-") as name:
        job = Path(name)
        share = Path(share or job).resolve()
        (job / "job").write_text(_JOB.format(root=_quote(ROOT), command=shlex.join(command)))
        _pack_initramfs(job, kernel, share, systemd, arm64_root)
        try:
            _boot(job, kernel, share, timeout, options)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the guest ran for over {timeout} s\n{_logs(job)}") from None
        assert (job / "status").exists(), f"the guest stopped early\n{_logs(job)}"
        return subprocess.CompletedProcess(
            command, int(_text(job / "status")), _text(job / "stdout"), _text(job / "stderr")
        )


def unpreempted(series):
    """A prefix for a command whose processes must not preempt each other, as Linux 7 would."""
    return ["chrt", "--fifo", "1"] if series == "7" else []


def _pack_initramfs(job, kernel, share, systemd, root):
    tree = job / "tree"
    (tree / "modules").mkdir(parents=True)
    shutil.copy(root / "bin" / "busybox" if root else peer("busybox"), tree)
    needed = {path.resolve() for path in (ROOT, CACHE, Path(sys.prefix))}
    hidden = sorted(path for path in needed if root or path.is_relative_to("/tmp"))
    for order, module in enumerate(kernel.load_order(_BOOT_MODULES)):
        (tree / "modules" / f"{order:02}.ko").write_bytes(module)
    init = _INIT.format(
        tree=_quote(root) if root else "",
        hidden=" ".join(map(_quote, hidden)),
        share=_quote(share),
        release=kernel.release,
        modules=_quote(kernel.modules.resolve()),
        init="/lib/systemd/systemd --unit=guest.service" if systemd else "/bin/sh /run/guest/job",
    )
    if systemd:
        (tree / "guest.service").write_text(_UNIT)
        init = init.replace("exec ", "cp /guest.service etc/systemd/system\nexec ")
    (tree / "init").write_text(init)
    (tree / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    with open(job / "initramfs", "wb") as archive:
        pack = [peer("cpio"), "--quiet", "-o", "-H", "newc"]
        subprocess.run(pack, input=names.encode(), stdout=archive, cwd=tree, check=True)


def _boot(job, kernel, share, timeout, more):
    def export(tag, path, options=""):
        path = str(path).replace(",", ",,")
        return "-virtfs", f"local,path={path},mount_tag={tag},security_model=none{options}"

    emulator, console, machine = _MACHINES[kernel.architecture]
    # Skipping what emulation makes slow, and what a loaded host makes it mistake for a fault.
    options = (
        f"console={console} quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check "
        "tsc=reliable nosoftlockup init_on_alloc=0"
    )
    qemu = [
        *(peer(emulator), *machine, "-nodefaults", "-no-reboot", "-display", "none"),
        # With a thread for each CPU, QEMU 7.2 can hang a kernel that patches its own code, as it
        # does for every probe and static key.
        *("-accel", "tcg,thread=single", "-smp", "2", "-m", "2G"),
        *("-kernel", kernel.image, "-initrd", job / "initramfs", "-append", options),
        *("-serial", f"file:{job}/console", "-device", "virtio-rng-pci"),
        *export("host", "/", ",readonly=on,multidevs=remap"),
        *export("job", job),
        *export("share", share),
        *more,
    ]
    subprocess.run(qemu, stdin=subprocess.DEVNULL, timeout=timeout, check=True)


def _quote(path):
    return shlex.quote(str(path))


def _text(path):
    return path.read_text(errors="replace") if path.exists() else ""


def _logs(job):
    return "\n".join(f"--- {n}\n{_text(job / n)[-4000:]}" for n in ("console", "stdout", "stderr"))
