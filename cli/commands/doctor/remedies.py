"""What to do about a failed check, on each family of distributions."""

import platform

Remedy = dict[str, str]

FAMILIES = ("debian", "ubuntu", "fedora")


def everywhere(advice: str) -> Remedy:
    return dict.fromkeys(FAMILIES, advice)


def this_family() -> str | None:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return None
    names = [release["ID"], *release.get("ID_LIKE", "").split()]
    return next((name for name in names if name in FAMILIES), None)


BCC = {
    "debian": "Run `sudo apt install --reinstall python3-bpfcc`, and never `pip install bcc`.",
    "ubuntu": "Run `sudo add-apt-repository universe` and "
    "`sudo apt install --reinstall python3-bpfcc`, and never `pip install bcc`.",
    "fedora": "Run `sudo dnf install python3-bcc`, and never `pip install bcc`.",
}

NEWER_BCC = {
    "debian": "Upgrade to Debian 11 or later, whose python3-bpfcc is 0.18 or newer.",
    "ubuntu": "Upgrade to Ubuntu 22.04 or later, whose python3-bpfcc is 0.18 or newer.",
    "fedora": "Run `sudo dnf upgrade python3-bcc`, to get 0.18 or newer.",
}

KERNEL = {
    "debian": "Boot Debian's kernel: `sudo apt install linux-image-$(dpkg --print-architecture)`.",
    "ubuntu": "Boot the kernel of Ubuntu 22.04 or later: `sudo apt install linux-generic`.",
    "fedora": "Boot Fedora's kernel: `sudo dnf install kernel`.",
}

_GRUB = "Set lockdown=integrity in /etc/default/grub, run `sudo update-grub`, and reboot."
LOCKDOWN = {
    "debian": _GRUB,
    "ubuntu": _GRUB,
    "fedora": "Run `sudo grubby --update-kernel=ALL --args=lockdown=integrity`, and reboot.",
}

_CONTAINER = "Run it on the host, or in a container whose seccomp profile allows bpf()"
_APPARMOR = f"{_CONTAINER}; `sudo journalctl -k -g apparmor` shows what AppArmor denied."
REFUSED = {
    "debian": _APPARMOR,
    "ubuntu": _APPARMOR,
    "fedora": f"{_CONTAINER}; `sudo ausearch -m avc -ts recent` shows what SELinux denied.",
}

MISCOUNT = everywhere(
    "Do not trust that engine on this kernel, and report a bug with `fastpath doctor --json`."
)

PREEMPTED = everywhere("Leave the engine at auto, and run this again when the host is less busy.")

KTLS = everywhere(
    "Run `sudo modprobe tls`, and add `tls` to /etc/modules-load.d/tls.conf. If there is no such "
    "module, boot a kernel built with CONFIG_TLS."
)
