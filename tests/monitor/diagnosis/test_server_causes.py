"""Real servers with a good setting and then a bad one, under `check`."""

import gzip
import random
import shutil
import tempfile
from pathlib import Path

import pytest

from fastpath.cli.output import render
from fastpath.cli.output.findings import diagnosed
from fastpath.monitor.host import ktls
from tests.support import golang
from tests.support import packaged as run
from tests.support.answers import answer
from tests.support.lineup import Lineup, certify
from tests.support.programs import build_c

pytestmark = pytest.mark.kernel

BYTES = 4 << 20
SPLICE = "option splice-response"
SENDFILE = "EnableSendfile On"
CACHE = "proxy_cache files;"


def mapper(lineup, name, root, mode, target=None):
    more = [(root if target == "beside" else root.elsewhere) / "copy"] if target else []
    lineup.suspect(name, build_c("causes/mapper"), mode, root / "file", *more, request=b"")


def noise(lineup, name, root, setting):
    run.nginx(lineup, name, root, setting, path="/noise")


# The name to run under: the cause, how to run it, and its arguments with the fix and without.
# A question mark is for a cause that can only be possible.
CASES = {
    "nginx-off": ("nginx-sendfile-off?", run.nginx, [""], ["sendfile off;"]),
    "nginx-direct": ("nginx-sendfile-off?", run.nginx, ["directio off;"], ["directio 1m;"]),
    "nginx-gzip": ("nginx-gzip?", run.nginx, ["gzip on; gzip_static on;"], ["gzip on;"]),
    "nginx-noise": ("nginx-gzip?", noise, ["gzip off;"], ["gzip on;"]),
    "nginx-sub": ("nginx-body-filter?", run.nginx, [""], ["sub_filter ~ b; sub_filter_once off;"]),
    "nginx-ssi": ("nginx-body-filter?", run.nginx, ["ssi off;"], ["ssi on;"]),
    "nginx-cache": (
        *("nginx-cache-bypass", run.nginx_proxy, [CACHE]),
        [f"{CACHE} proxy_cache_bypass 1; proxy_no_cache 1;"],
    ),
    "haproxy-off": ("haproxy-no-splice?", run.haproxy, [SPLICE], [""]),
    "haproxy-chunks": ("haproxy-chunked?", run.haproxy, [SPLICE], [SPLICE, True]),
    "haproxy-gzip": (
        *("haproxy-compression?", run.haproxy),
        [f"{SPLICE}\ncompression algo gzip\ncompression type text/css"],
        [f"{SPLICE}\ncompression algo gzip\ncompression type text/html"],
    ),
    "apache2-mmap": ("apache-sendfile-off?", run.apache, [SENDFILE], ["EnableSendfile Off"]),
    "apache2-read": ("apache-sendfile-off?", run.apache, [SENDFILE], ["EnableMMAP Off"]),
    "apache2-gzip": (
        *("apache-deflate?", run.apache, [SENDFILE]),
        [f"{SENDFILE}\nEnableMMAP Off\nSetOutputFilter DEFLATE"],
    ),
    "apache2-h2c": ("http2?", run.apache_h2c, ["http/1.1"], ["h2c http/1.1"]),
    "lighttpd": (
        *("lighttpd-backend?", run.lighttpd),
        ['server.network-backend = "sendfile"'],
        ['server.network-backend = "writev"'],
    ),
    "caddy-templates": (
        "caddy-templates",
        run.caddy,
        ["@t path /views/*\ntemplates @t"],
        ["templates"],
    ),
    "caddy-encode": (
        "caddy-encode",
        run.caddy,
        ["@t path /views/*\nencode @t gzip"],
        ["encode gzip"],
    ),
    "vsftpd": ("vsftpd-sendfile-off?", run.vsftpd, ["use_sendfile=YES"], ["use_sendfile=NO"]),
    "media.rb": ("ruby-send-loop?", run.ruby, ["stream"], ["parts"]),
    "php-send": ("php-send?", run.script, ["php", "/redirect"], ["php", "/send"]),
    "php-file": ("php-file-copy?", run.script, ["php", "/copy"], ["php", "/loop"]),
    "js-send": ("node-send?", run.script, ["node", "/redirect"], ["node", "/send"]),
    "js-file": ("node-file-copy?", run.script, ["node", "/copy"], ["node", "/loop"]),
    "mapper": ("from-memory?", mapper, ["sendfile"], ["mmap"]),
    "checksum": ("read-as-well?", mapper, ["sendfile"], ["checksum"]),
    "sandboxed": ("refused-by-sandbox", mapper, ["range", "beside"], ["sandboxed", "beside"]),
    "across": ("refused-across-file-systems", mapper, ["range", "beside"], ["range", "elsewhere"]),
}
NO_AIO = "aio read size = 0"
FILE_SERVERS = {
    "smbd-signs": ("samba-signing?", run.samba, [NO_AIO], [f"{NO_AIO}\nserver signing = required"]),
    "smbd-aio": ("samba-aio?", run.samba, [NO_AIO], [""]),
    "proftpd": ("proftpd-copies?", run.proftpd, [""], ["TransferRate RETR 100000"]),
}


class Root(type(Path())):
    elsewhere = None  # a folder on another file system


@pytest.fixture
def root():
    """Not below pytest's own folder, which a server that drops root may not enter."""
    folder, rng = Root(tempfile.mkdtemp()), random.Random(0)
    folder.chmod(0o755)
    folder.elsewhere = Path(tempfile.mkdtemp(dir="/dev/shm"))
    page = rng.randbytes(2048).hex().encode() * (BYTES // 4096)
    (folder / "file").write_bytes(page)
    (folder / "page.html").write_bytes(page)
    (folder / "file.gz").write_bytes(gzip.compress(page, 0))
    (folder / "noise").write_bytes(rng.randbytes(BYTES))
    yield folder
    shutil.rmtree(folder)
    shutil.rmtree(folder.elsewhere)


def compare(folder, root, cases):
    saved = folder / "good.json"
    with Lineup(folder / "good", "--min-ratio=0", "--save", saved) as good:
        for name, (_, start, arguments, _) in cases.items():
            start(good, name, root, *arguments)
    with Lineup(folder / "bad", "--baseline", saved) as bad:
        for name, (_, start, _, arguments) in cases.items():
            start(bad, name, root, *arguments)

    assert {name: good[name].diagnosis.verdict for name in cases} == dict.fromkeys(cases, "fast")
    answers = {name: answer(bad[name].diagnosis) for name in cases}
    assert {name: answers[name] for name in cases if cases[name][0] not in answers[name]} == {}
    assert set(cases) <= set(bad.outcome.failing)
    for name in sorted({"apache2-h2c", "nginx-off", *FILE_SERVERS} & cases.keys()):
        files = [file.path for file in bad[name].what_changed.files]
        assert files == [str(folder / "bad" / f"{name}.conf")]
        assert files[0] in render.text(bad[name])
    return bad


@pytest.mark.full
@pytest.mark.timeout(600)
def test_a_setting_that_overrides_sendfile_is_something_to_check(tmp_path, root):
    bad = compare(tmp_path, root, FILE_SERVERS)
    for name in FILE_SERVERS:
        culprit = bad[name].diagnosis.culprit
        assert culprit is None or culprit.found_by == "undecided"


def test_the_cause_is_named_and_its_fix_works(tmp_path, root):
    bad = compare(tmp_path, root, CASES)
    assert "templates.(*Templates)" in bad["caddy-templates"].diagnosis.culprit.wrapped_in

    # As `explain` sees them, with no baseline and no demand.
    alone = {name: diagnosed(bad[name]).diagnosis for name in CASES}
    assert alone["js-send"].cause == "node-send"
    assert alone["nginx-cache"].cause == "nginx-proxy"
    assert answer(alone["apache2-mmap"])[0] == "apache-sendfile-off?"
    assert alone["nginx-sub"].verdict == "inefficient"
    assert (alone["mapper"].verdict, answer(alone["mapper"])) == ("from_memory", [])
    assert "templates.(*Templates)" in alone["caddy-templates"].culprit.wrapped_in


def test_tls_is_the_cause_and_the_fix_suits_the_server(tmp_path, root):
    pem = root / "file.pem"
    wrap = certify(pem)
    keys = f"ssl_certificate {pem}; ssl_certificate_key {pem};"
    with Lineup(tmp_path / "run") as lineup:
        run.nginx(lineup, "nginx", root, keys, listen="ssl", wrap=wrap)
        lineup.suspect(
            "site", golang.build("site", "debian"), "content,tls", root / "file", wrap=wrap
        )
    nginx, site = lineup["nginx"], lineup["site"]
    assert site.diagnosis.cause == "tls-no-ktls"
    assert nginx.diagnosis.cause == ("tls" if ktls.is_loaded() else "tls-host-no-ktls")
    assert ("ssl_conf_command" in nginx.diagnosis.fixes[0]) == ktls.is_loaded()
    assert "encrypts in user space" in render.text(nginx)
