"""What the probes must say of each way of sourcing.py, in a form that a guest can write down."""

import sys
from pathlib import Path

from tests.support.programs import PROGRAMS

MEMORY = "none"  # or clients

# By path. HERE is the way's own folder, and PORT the one that it dialled.
NAMED = {
    "sendfile": {"fast": ["HERE/a/b/*.gif"]},
    "range": {"fast": ["HERE/a/*.gz"]},
    "splice": {"fast": ["HERE/a/*.mp4"]},
    "closed": {"bounced": ["HERE/a/*.html"]},
    "thread": {"bounced": ["HERE/a/*.js"]},
    "second_buffer": {"rebuffered": ["HERE/a/*.css"]},
    "deleted": {"fast": ["HERE/a/*.log"]},
    "tmpfile": {"fast": ["HERE/*"]},
    "memfd": {"fast": ["/memfd:/*.bin"]},
    "deep": {"fast": ["/0/1/2/3/4/5/6/7/8/9/10/11/12/13/14/15/*/*.a"]},
    "long": {"fast": [f"/{'k' * 64}/*/{'m' * 60}/{'n' * 60}/{'o' * 60}/*/*.a"]},
    "odd": {"fast": ["/<b>\n\ufffd/*"]},
    "outside": {"fast": ["/*/*.iso"]},
    "bound": {"bounced": ["/srv/www/*.png"]},
    "bound_file": {"fast": ["/etc/*.conf"]},
    "container": {"bounced": ["/app/*.jar"], "large": ["/app/*.so"]},
    "mapped": {"large": ["HERE/a/*.db"], "unmatched": ["HERE/b/*.idx"]},
    "shared_memory": {"large": [MEMORY]},
    "inet": {"bounced": ["127.0.0.7:PORT"]},
    "inet6": {"bounced": ["[::1]:PORT"]},
    "client": {"bounced": [MEMORY]},
    "unix": {"bounced": ["unix:app.sock"]},
    "bound_unix": {"bounced": ["unix:app.sock"]},
    "unix_client": {"bounced": [MEMORY]},
    "pair": {"bounced": ["unix"]},
}


def sourcing(folder, *ways):
    return [sys.executable, "-S", PROGRAMS / "sourcing.py", folder, *ways]


def spelt(sample):
    if sample.folders is None:
        return sample.upstream or MEMORY
    return "/".join(("", *sample.folders, f"*{sample.ending}"))


def named(ledger, folder):
    """In the form of NAMED, after all of those ways have run in `folder`."""
    found = {}
    for account in ledger.accounts(*NAMED):
        here = Path(folder, way := account.task.comm)
        port = (here / "port").read_text() if (here / "port").exists() else "PORT"
        for path, weights in account.sources.items():
            if names := [
                name.replace(str(here), "HERE").replace(f":{port}", ":PORT")
                for name in weights
                if (path, name) != ("unmatched", MEMORY)  # what it wrote for its own purposes
            ]:
                found.setdefault(way, {})[path] = names
    return found
