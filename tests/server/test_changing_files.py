"""Files that change while they are served."""

import contextlib
import http.client
import os
import socket
from types import SimpleNamespace

import pytest

from fastpath.server.versions import MAX_DATED_FILES, Dates
from tests.support.servers import Servers

MIB = 1 << 20


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("changing")


@pytest.fixture(scope="module", params=[("raw", "127.0.0.1:0"), ("wrapped", "[::]:0")], ids=str)
def server(request, folder):
    mode, listen = request.param
    with Servers() as servers:
        yield servers.serve(folder, "--mode", mode, listen=listen)


@pytest.fixture
def file(folder, tmp_path):
    return folder / tmp_path.name


@contextlib.contextmanager
def download(server, file, size, headers=None):
    """A response of which the first kibibyte has been read."""
    file.write_bytes(bytes(size))
    with contextlib.closing(http.client.HTTPConnection(server.address, timeout=30)) as client:
        client.request("GET", f"/{file.name}", headers=headers or {})
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
        response = client.getresponse()
        response.read(1024)
        server.get("/")  # the server has had time to send all that the buffers take
        yield response


def overwrite(file):
    with file.open("r+b") as stream:
        stream.write(b"x" * file.stat().st_size)


def overwrite_and_restore_the_time(file):
    before = file.stat()
    # A kernel may stamp files by a clock that ticks every few milliseconds.
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        overwrite(file)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def shrink(file):
    os.truncate(file, 5)


def copy_a_longer_one_over(file):
    file.write_bytes(b"x" * (file.stat().st_size + 1))


# The smaller sizes fit in the client's socket buffer, and in the server's.
@pytest.mark.parametrize("size", [20_000, 100_000, 3 * MIB, 24 * MIB])
@pytest.mark.parametrize("change", [overwrite_and_restore_the_time, shrink, copy_a_longer_one_over])
def test_a_download_of_a_file_that_is_written_fails(server, file, size, change):
    with download(server, file, size) as response:
        change(file)
        with pytest.raises(ConnectionResetError):
            response.read()
    assert "changed while being sent" in server.errors()
    assert server.get(f"/{file.name}").body == file.read_bytes()


@pytest.mark.parametrize("size", [1, 2, 300, 70_000])
@pytest.mark.parametrize("unread", [1, 2, 300])
def test_wherever_the_client_pauses_it_gets_the_old_content_or_a_failure(
    server, file, size, unread
):
    file.write_bytes(old := bytes(size - 1) + b"\xfe")
    host, port = server.address.rsplit(":", 1)
    with socket.create_connection((host.strip("[]"), int(port)), timeout=30) as client:
        client.sendall(f"GET /{file.name} HTTP/1.0\r\n\r\n".encode())
        stream = client.makefile("rb", buffering=0)
        while stream.readline() != b"\r\n":
            pass
        body = client.recv(size - unread, socket.MSG_WAITALL) if size > unread else b""
        if unread == 1:
            client.recv(1, socket.MSG_PEEK)  # so the last byte is in this socket's queue
        overwrite_and_restore_the_time(file)
        with contextlib.suppress(ConnectionResetError):
            assert body + stream.readall() == old


@pytest.mark.parametrize("ranges", ["bytes=5-", "bytes=0-99999,200000-"])
def test_so_does_one_of_its_ranges(server, file, ranges):
    with download(server, file, MIB, {"Range": ranges}) as response:
        overwrite_and_restore_the_time(file)
        with pytest.raises(ConnectionResetError):
            response.read()


def replace(file):
    file.with_suffix(".new").write_text("new")
    file.with_suffix(".new").replace(file)


def move_aside(file):
    file.rename(file.with_suffix(".old"))


def protect(file):
    file.chmod(0o400)


@pytest.mark.parametrize("change", [replace, move_aside, protect, os.unlink])
def test_a_download_outlives_changes_that_leave_its_bytes_alone(server, file, change):
    with download(server, file, 8 * MIB) as response:
        change(file)
        assert response.read() == bytes(8 * MIB - 1024)
    file.unlink(missing_ok=True)


def test_new_content_of_the_same_size_and_time_is_not_taken_for_the_old(server, file):
    def get(headers=None):
        return server.get(f"/{file.name}", headers)

    file.write_text("old")
    os.utime(file, (1000, 1000))
    etag, date = map(get().headers.get, ["ETag", "Last-Modified"])
    conditions = [{"If-None-Match": etag}, {"If-Modified-Since": date}]
    conditions += [{"Range": "bytes=1-", "If-Range": each} for each in (etag, date)]
    assert [get(headers).status for headers in conditions] == [304, 304, 206, 206]
    overwrite_and_restore_the_time(file)
    assert [get(headers).body for headers in conditions] == [b"xxx"] * 4
    assert get().headers["Last-Modified"] != date
    assert get({"If-Modified-Since": get().headers["Last-Modified"]}).status == 304


def test_the_dates_of_the_files_in_use_are_the_ones_remembered():
    dates, status = Dates(), SimpleNamespace(st_mtime=1, st_ctime=2)
    dates.of(b"idle", b"old", status)
    for number in range(MAX_DATED_FILES):
        dates.of(b"busy", b"old", status)
        dates.of(b"%d" % number, b"old", status)
    assert [dates.of(path, b"new", status) for path in (b"busy", b"idle")] == [(2, True), (1, True)]
    assert dates.of(b"busy", b"newer, in the same second", status) == (2, False)
