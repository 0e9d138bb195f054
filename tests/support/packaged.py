"""Packaged servers and interpreters, each run with a setting and sent a few requests.

Each function takes a lineup, the name to run under, and the folder that holds `file`.
"""

import contextlib
import ftplib
import os
import shutil
import subprocess
import tempfile

from tests.support import suspects
from tests.support.debian import Suite, cached
from tests.support.lineup import GET, origin
from tests.support.programs import PROGRAMS, free_port, peer, wait_for_port

NGINX = """
daemon off; master_process off; pid {name}.pid; error_log stderr;
events {{}}
http {{
    access_log off; sendfile on; default_type text/html;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t; proxy_cache_path {name}.cache keys_zone=files:1m; proxy_cache_valid 1h;
    proxy_max_temp_file_size 0;
    server {{ listen 127.0.0.1:{port} {listen}; root {root}; {setting} }}
}}
"""
HAPROXY = """
global
    maxconn 50
listen relay
    mode http
    bind 127.0.0.1:{port}
    timeout client 60s
    timeout server 60s
    timeout connect 60s
    {setting}
    server origin 127.0.0.1:{upstream}
"""
APACHE = """
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule filter_module /usr/lib/apache2/modules/mod_filter.so
LoadModule deflate_module /usr/lib/apache2/modules/mod_deflate.so
ServerName localhost
Listen 127.0.0.1:{port}
User nobody
Group nogroup
PidFile {name}.pid
ErrorLog {name}.log
DocumentRoot {root}
{setting}
"""
LIGHTTPD = """
server.bind = "127.0.0.1"
server.port = {port}
server.document-root = "{root}"
{setting}
"""
CADDY = """
{{
    admin off
    auto_https off
}}
http://:{port} {{
    bind 127.0.0.1
    root * {root}
    {setting}
    file_server
}}
"""
VSFTPD = """listen=YES
listen_address=127.0.0.1
listen_port={port}
run_as_launching_user=YES
anonymous_enable=YES
anon_root={root}
seccomp_sandbox=NO
{setting}
"""
PROFTPD = """
DefaultAddress 127.0.0.1
SocketBindTight on
UseIPv6 off
UseReverseDNS off
WtmpLog off
Port {port}
PidFile {folder}/{name}.pid
ScoreboardFile {folder}/{name}.scores
DelayTable none
RequireValidShell off
UseFtpUsers off
{setting}
<Anonymous {root}>
    User nobody
    Group nogroup
    UserAlias anonymous nobody
</Anonymous>
"""
SAMBA = """
[global]
smb ports = {port}
interfaces = 127.0.0.1
bind interfaces only = yes
disable netbios = yes
load printers = no
log file = {state}/log
private dir = {state}
lock directory = {state}
state directory = {state}
cache directory = {state}
pid directory = {state}
ncalrpc dir = {state}/rpc
use sendfile = yes
{setting}
[files]
path = {root}
"""


def _configure(lineup, name, template, **values):
    port, path = free_port(), lineup.folder / f"{name}.conf"
    path.write_text(template.format(name=name, port=port, **values))
    return port, path


def _get(path):
    return GET.replace(b"/file", path.encode())


def nginx(lineup, name, root, setting, listen="", path="/file", **client):
    port, config = _configure(lineup, name, NGINX, root=root, setting=setting, listen=listen)
    flags = ["-p", lineup.folder, "-e", "stderr", "-c", config]
    lineup.run([lineup.alias(name, peer("nginx")), *flags], port, _get(path), **client)
    return port


def nginx_proxy(lineup, name, root, setting):
    # So many hits that the one miss which fills the cache is under 4% of the bytes.
    times = 60 if setting == "proxy_cache files;" else 2
    with _origin(root, chunked=False) as port:
        location = f"location / {{ proxy_pass http://127.0.0.1:{port}; {setting} }}"
        nginx(lineup, name, root, location, times=times)


def haproxy(lineup, name, root, setting, chunked=False):
    with _origin(root, chunked) as upstream:
        port, config = _configure(lineup, name, HAPROXY, setting=setting, upstream=upstream)
        lineup.run([lineup.alias(name, peer("haproxy")), "-db", "-f", config], port, times=4)


def apache(lineup, name, root, setting):
    port, config = _configure(lineup, name, APACHE, root=root, setting=setting)
    lineup.run([lineup.alias(name, peer("apache2")), "-X", "-d", lineup.folder, "-f", config], port)


def apache_h2c(lineup, name, root, protocols):
    module = "LoadModule http2_module /usr/lib/apache2/modules/mod_http2.so"
    setting = f"{module}\nEnableSendfile On\nProtocols {protocols}"
    port, config = _configure(lineup, name, APACHE, root=root, setting=setting)
    flags = ["-DFOREGROUND", "-d", lineup.folder, "-f", config]
    lineup.run([lineup.alias(name, peer("apache2")), *flags], port, times=0)
    version = "--http2-prior-knowledge" if "h2c" in protocols else "--http1.1"
    fetch = [peer("curl"), "-sf", "--noproxy", "*", version, f"http://127.0.0.1:{port}/file"]
    for _ in range(2):
        subprocess.run(fetch, stdout=subprocess.DEVNULL, check=True)


def lighttpd(lineup, name, root, setting):
    port, config = _configure(lineup, name, LIGHTTPD, root=root, setting=setting)
    lineup.run([lineup.alias(name, peer("lighttpd")), "-D", "-f", config], port)


def caddy(lineup, name, root, setting):
    port, config = _configure(lineup, name, CADDY, root=root, setting=setting)
    command = [lineup.alias(name, peer("caddy")), "run", "--adapter=caddyfile", "--config", config]
    homes = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(lineup.folder))
    lineup.spawn(command, env=os.environ | homes, stderr=subprocess.DEVNULL)
    wait_for_port(port)
    for _ in range(2):
        suspects.download(port, _get("/page.html"))


def vsftpd(lineup, name, root, setting):
    port, config = _configure(lineup, name, VSFTPD, root=root, setting=setting)
    lineup.run([lineup.alias(name, peer("vsftpd")), config], port, times=0)
    _retrieve(lineup, port)


def _retrieve(lineup, port):
    client = lineup.enter_context(contextlib.closing(ftplib.FTP(timeout=60)))
    client.connect("127.0.0.1", port)
    client.login()
    for _ in range(2):
        client.retrbinary("RETR file", len, 1 << 20)


def proftpd_command():
    """Unpacked, since Debian's package cannot be installed beside vsftpd."""
    suite, packages = Suite("bookworm"), ["proftpd-core"]
    without = ["./lib/*/libc.so*", "./lib/*/ld-*"]  # the host's own, which its loader is for
    home = cached("proftpd", without, lambda to: suite.unpack(packages, to, without=without))
    libraries = f"LD_LIBRARY_PATH={next(home.glob('usr/lib/*-linux-gnu'))}"
    return [peer("env"), libraries, home / "usr/sbin/proftpd"]


def proftpd(lineup, name, root, setting):
    values = {"root": root, "setting": setting, "folder": lineup.folder}
    port, config = _configure(lineup, name, PROFTPD, **values)
    *environment, program = proftpd_command()
    lineup.run([*environment, lineup.alias(name, program), "-nq", "-c", config], port, times=0)
    _retrieve(lineup, port)


def samba(lineup, name, root, setting):
    state = tempfile.mkdtemp(dir=root)  # short enough for the paths of its sockets
    port, config = _configure(lineup, name, SAMBA, root=root, setting=setting, state=state)
    add = [peer("smbpasswd"), "-c", config, "-sa", "nobody"]
    subprocess.run(add, input=b"word\nword\n", check=True, stdout=subprocess.DEVNULL)
    command = [lineup.alias(name, peer("smbd")), "-F", "--no-process-group", "-s", config]
    lineup.spawn(command, stdin=subprocess.PIPE)  # It ends when its input does.
    wait_for_port(port)
    fetch = [peer("smbclient"), "//127.0.0.1/files", "-s", config, "-p", str(port)]
    fetch += ["-U", "nobody%word", "-c", "get file /dev/null; " * 4]
    subprocess.run(fetch, check=True, capture_output=True)


def ruby(lineup, name, root, mode):
    script, port = lineup.alias(name, PROGRAMS / "causes/media.rb"), free_port()
    lineup.run([peer("ruby"), script, mode, port, root / "file"], port)


def script(lineup, name, root, language, path):
    """With the path `/redirect`, nginx stands in front, and it is nginx that has the name."""
    port, behind = free_port(), path == "/redirect"
    own = f"{name}-app" if behind else name
    shutil.copy(root / "file", lineup.folder)
    if language == "php":
        router = PROGRAMS / "causes/media.php"
        command = [lineup.alias(own, peer("php")), "-q", "-S", f"127.0.0.1:{port}", router]
    else:
        command = [peer("node"), lineup.alias(own, PROGRAMS / "causes/media.cjs"), port]
    lineup.run(command, port, _get(path), times=0 if behind else 2)
    if behind:
        location = f"location /redirect {{ proxy_pass http://127.0.0.1:{port}; }}"
        nginx(lineup, name, root, location, path=path)


def _origin(root, chunked):
    body = (root / "file").read_bytes()

    def answer(connection):
        if not connection.recv(4096):
            return
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\n"
        if not chunked:
            connection.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            return
        parts = (body[start : start + 0x8000] for start in range(0, len(body), 0x8000))
        chunks = b"".join(b"8000\r\n" + part + b"\r\n" for part in parts)
        connection.sendall(head + b"Transfer-Encoding: chunked\r\n\r\n" + chunks + b"0\r\n\r\n")

    return origin(answer)
