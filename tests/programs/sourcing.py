"""Moves bytes from sources with known names: sourcing.py FOLDER WAY...

It takes each way's name as its own. It needs root, and works in FOLDER, which must be empty.
"""

import ctypes
import mmap
import os
import socket
import sys
import threading
import time
from pathlib import Path

SECRET = "hush7hush"  # in every file's own name, and in no folder's
SIZE = 70001
CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 1 << 17, 1 << 12, 1 << 14, 1 << 18
libc = ctypes.CDLL(None, use_errno=True)


def make(path, size=SIZE):
    path = Path(str(path).replace("@", SECRET))
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.truncate(size)
    return path


def opened(path, size=SIZE):
    return os.open(make(path, size), os.O_RDONLY)


def send(fd, size=SIZE):
    assert os.sendfile(SINK, fd, 0, size) == size


def write(*buffers):
    os.lseek(SINK, 0, os.SEEK_SET)
    os.writev(SINK, buffers)


def taken(fd):
    """What was in it. The descriptor's number then goes to another file."""
    content = os.read(fd, SIZE)
    os.close(fd)
    opened("decoy/@.bad")
    return content


def mapped(fd):
    memory = mmap.mmap(fd, SIZE, prot=mmap.PROT_READ)
    os.close(fd)
    return memory


def mount(source, target, kind="", options="", flags=0):
    words = map(os.fsencode, (source, target, kind))
    assert not libc.mount(*words, ctypes.c_ulong(flags), options.encode()), ctypes.get_errno()


def private_mounts():
    assert not libc.unshare(CLONE_NEWNS)
    mount("", "/", flags=MS_REC | MS_PRIVATE)


def relay(family, address, own=None, dialled=True):
    listener, client = socket.create_server(address, family=family), socket.socket(family)
    if own:
        client.bind(own)
    client.connect(listener.getsockname())
    if family != socket.AF_UNIX:
        Path("port").write_text(str(listener.getsockname()[1]))
    accepted, _ = listener.accept()
    source, far = (client, accepted) if dialled else (accepted, client)
    far.sendall(bytes(5000))
    far.close()
    write(taken(source.detach()))


def by_sendfile():
    send(opened("a/b/@.GIF"))


def by_range():
    os.copy_file_range(opened("a/@.tar.gz"), os.open("copy", os.O_WRONLY | os.O_CREAT), SIZE)


def by_splice():
    (out, into), fd = os.pipe(), opened("a/@.mp4")
    moved = libc.splice(fd, None, into, None, 4096, 0)
    os.close(fd)
    opened("decoy/@.bad")
    assert libc.splice(out, None, SINK, None, 4096, 0) == moved > 0


def by_closed():
    write(taken(opened("a/@.html")))


def by_thread():
    content = []
    reader = threading.Thread(target=lambda: content.append(taken(opened("a/@.js"))))
    reader.start()
    reader.join()
    write(*content)


def by_second_buffer():
    write(bytearray(taken(opened("a/@.css"))))


def by_gone():
    """Its folder and inode may be used again, by a file of the same name."""
    content = taken(opened("first/@.bin"))
    os.unlink(f"first/{SECRET}.bin")
    os.rmdir("first")
    os.read(opened("second/@.bin"), 1)
    write(content)


def by_deleted():
    fd = opened("a/@.log")
    os.unlink(f"a/{SECRET}.log")
    send(fd)


def by_tmpfile():
    os.ftruncate(fd := os.open(".", os.O_TMPFILE | os.O_RDWR), SIZE)
    send(fd)


def by_memfd():
    os.ftruncate(fd := os.memfd_create(f"{SECRET}.bin"), SIZE)
    send(fd)


def by_deep():
    os.chroot(".")
    send(opened("/".join(map(str, range(30))) + "/@.a"))


def by_long():
    os.chroot(".")
    send(opened(f"{'k' * 64}/{'l' * 65}/{'m' * 60}/{'n' * 60}/{'o' * 60}/{'p' * 60}/q/@.a"))


def by_odd():
    os.chroot(".")
    send(opened(os.fsdecode(b"<b>\n\xff/@")))


def by_outside():
    fd = opened("a/@.iso")
    os.chroot(make("jail/@").parent)
    send(fd)


def by_bound():
    private_mounts()
    mount(make("volume/site/@.png").parent, make("root/srv/www/@").parent, flags=MS_BIND)
    os.chroot("root")
    write(taken(os.open(f"/srv/www/{SECRET}.png", os.O_RDONLY)))


def by_bound_file():
    private_mounts()
    mount(make("volume/@.a"), make("root/etc/@.conf"), flags=MS_BIND)
    os.chroot("root")
    send(os.open(f"/etc/{SECRET}.conf", os.O_RDONLY))


def by_container():
    private_mounts()
    mount("layers", make("layers/@").parent, "tmpfs")
    os.chdir("layers")
    for name in ("lower/app/@.jar", "lower/app/@.so", "lower/old/@", "upper/@", "work/@", "root/@"):
        make(name)
    mount("image", "root", "overlay", "lowerdir=lower,upperdir=upper,workdir=work")
    assert not libc.pivot_root(b"root", b"root/old")
    write(taken(os.open(f"/app/{SECRET}.jar", os.O_RDONLY)))
    write(mapped(os.open(f"/app/{SECRET}.so", os.O_RDONLY)))


def by_mapped():
    """Among enough other mappings to make the tree of them tall."""
    memory = mapped(opened("a/@.db"))
    others = [mmap.mmap(-1, 4096) for _ in range(3000)]
    write(memoryview(memory)[5:])
    write(memoryview(mapped(opened("b/@.idx")))[:100])
    del others


def by_shared_memory():
    write(mmap.mmap(-1, SIZE))


def by_inet():
    relay(socket.AF_INET, ("127.0.0.7", 0))


def by_inet6():
    relay(socket.AF_INET6, ("::1", 0))


def by_client():
    relay(socket.AF_INET, ("127.0.0.1", 0), dialled=False)


def by_unix():
    relay(socket.AF_UNIX, "app.sock")


def by_bound_unix():
    relay(socket.AF_UNIX, "app.sock", own="own.sock")


def by_unix_client():
    relay(socket.AF_UNIX, "app.sock", own="own.sock", dialled=False)


def by_pair():
    near, far = socket.socketpair()
    far.sendall(bytes(5000))
    write(taken(near.detach()))


def by_endings():
    """Each folder is named after the ending that its file must be given."""
    os.chroot(".")
    for folder, names in {
        "none": (
            "@",
            ".git",
            "@.",
            "@.123",
            "@.eighteen",
            "@.a-b",
            "@.é",
            "@.a b",
            "a",
            "@.[",
            "@.`",
        ),
        "7z": ("@.7Z", "a.7z", "..7z", "@.x.7z"),
        "woff2": ("@.WOFF2", "a.woff2"),
        "parquet": ("@.parquet", "a.PARQUET"),
        "c": ("a.c",),
    }.items():
        for index, name in enumerate(names):
            if not os.fork():  # a process's first call is sure to be sampled
                send(opened(f"{folder}/{index}/{name}"))
                os._exit(0)
            os.wait()


def cycles():
    """With pauses, in which a busy machine can take a reading."""
    for cycle in range(6000):
        if not cycle % 13:
            time.sleep(0.001)
        yield


def by_rhythm():
    """A strict cycle, in which three tenths of the bytes take nine tenths of the calls."""
    large, small = opened("large/@", 1 << 20), opened("small/@", 1 << 20)
    for _ in cycles():
        for fd, size in [(large, 21000), *[(small, 1000)] * 9]:
            os.lseek(SINK, 0, os.SEEK_SET)
            send(fd, size)


def by_vectors():
    """Each write has a quarter from one file, which comes last, and a mapped tenth of the rest."""
    most, least, memory = opened("most/@"), opened("least/@"), mapped(opened("mapped/@"))
    for _ in cycles():
        write(os.pread(most, 6000, 0), os.pread(least, 2000, 0))
        write(bytes(18000), memoryview(memory)[:2000])


def by_inflating():
    """As much is read of each, though one shrinks to a quarter, and one is written in two."""
    text, image = opened("text/@"), opened("image/@")
    first, second = bytes(5000), bytes(10000)
    room = bytearray(20000)
    for _ in cycles():
        os.preadv(text, [room], 0)
        write(first)
        os.preadv(image, [room], 0)
        write(second)
        write(second)


def by_cache():
    """Each call takes a file from a new folder, and has a tally of its own."""
    for index in range(300):
        write(os.read(opened(f"{index}/@"), 1024 + 64 * index))


def run(way):
    os.mkdir(way)
    os.chdir(way)
    libc.prctl(15, way.encode())  # PR_SET_NAME
    globals()[f"by_{way}"]()


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    SINK = os.memfd_create("sink")
    for name in sys.argv[2:]:
        if not os.fork():
            run(name)
            os._exit(0)
        assert not os.wait()[1], name
