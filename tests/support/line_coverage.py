"""Runs a command, and reports the lines that it and all its descendants ran:

python -m tests.support.line_coverage .venv/bin/pytest

coverage.py saves what it traced when a process exits. The daemon's helpers are killed, and may
write no file. So each statement here sets its byte of one shared mapping, and coverage.py reports.
"""

import ast
import marshal
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from itertools import compress
from pathlib import Path

from coverage import Coverage

HOOK = Path(__file__).with_name("line_hits.py")
VARIABLE = "PYTHON_LINE_HITS"  # the daemon passes only PYTHON* on to all its helpers
# Some tests lend these packages to another Python, which this one's byte code would crash.
STARTUP = (
    f"import os, sys; hook = os.getenv({VARIABLE!r}, ''); sys.hexversion == {sys.hexversion} and "
    "os.access(hook, os.R_OK) and __import__('runpy').run_path(hook)\n"
)


class Marker(ast.NodeTransformer):
    """Puts `__hits__[N] = 1` before each statement, where `places[N]` is its file and line."""

    def __init__(self, path, places):
        self._path, self._places = str(path), places

    def visit(self, node):
        self.generic_visit(node)
        if isinstance(node, ast.ExceptHandler):
            node.body.insert(0, self._mark(node))
        elif isinstance(node, ast.match_case):
            node.body.insert(0, self._mark(node.pattern))
        elif isinstance(node, ast.stmt) and not _is_docstring(node):
            decorators = getattr(node, "decorator_list", [])
            return [*map(self._mark, decorators), self._mark(node), node]
        return node

    def _mark(self, node):
        [mark] = ast.parse(f"__hits__[{len(self._places)}] = 1").body
        self._places.append((self._path, node.lineno))
        return ast.increment_lineno(mark, node.lineno - 1)


def _is_docstring(node):
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def measure(command, sources):
    """Returns the command's exit status, and the lines that ran, by file."""
    Path(sysconfig.get_path("purelib"), "line_hits.pth").write_text(STARTUP)
    places = []
    with tempfile.TemporaryDirectory() as folder:
        for path in sources:
            tree = Marker(path, places).visit(ast.parse(path.read_bytes()))
            # A finalizer may run at exit, when the builtins have been reset.
            tree.body += ast.parse("__hits__ = __hits__").body
            marked = Path(folder + str(path))
            marked.parent.mkdir(parents=True, exist_ok=True)
            marked.write_bytes(marshal.dumps(compile(tree, path, "exec")))
        hits = Path(folder, "hits")
        hits.write_bytes(bytes(len(places)))
        # Some tests start the product as another user.
        hits.chmod(0o666)
        os.chmod(folder, 0o755)
        status = subprocess.call(command, env=os.environ | {VARIABLE: shutil.copy(HOOK, folder)})
        ran = defaultdict(set)
        for path, line in compress(places, hits.read_bytes()):
            ran[path].add(line)
    return status, ran


def main(command):
    coverage = Coverage()
    folders = [Path(name).resolve() for name in coverage.get_option("run:source")]
    sources = [path for folder in folders for path in folder.rglob("*.py")]
    status, ran = measure(command, sources)
    coverage.erase()
    coverage.get_data().add_lines({str(path): ran[str(path)] for path in sources})
    return subprocess.call([sys.executable, "-m", "coverage", "report"]) or status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
