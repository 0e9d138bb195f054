import json
import re
import subprocess
import sys

import pytest

from fastpath.monitor.diagnosis.culprit import find_culprit
from fastpath.monitor.records import Culprit, Stack
from tests.support.programs import build_c, peer


def culprit(frames):
    return find_culprit([Stack(side="read", frames=frames, weight=1)], "native")


@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_functions_are_named(symbolizer, reporting, linking):
    pid, stack = reporting(build_c("backtrace", linking))
    ((frames, _),) = symbolizer.resolve(pid, [tuple(stack)]).result()
    assert frames[0].function.endswith("read")
    assert [frame.function for frame in frames[1:4]] == ["copy_loop", "handle", "main"]
    assert culprit(frames) == Culprit(caller="copy_loop")


def test_a_stripped_program_has_no_culprit(symbolizer, reporting):
    pid, stack = reporting(build_c("backtrace", "-s"))
    ((frames, _),) = symbolizer.resolve(pid, [tuple(stack)]).result()
    assert frames[1].function is None
    assert culprit(frames) is None


def test_build_id_agrees_with_readelf(symbolizer, reporting):
    binary = build_c("backtrace", "-pie")
    info = symbolizer.inspect(reporting(binary)[0]).result()
    notes = subprocess.check_output([peer("readelf"), "-n", binary], text=True)
    assert (info.build_id, info.is_go) == (re.search(r"Build ID: (\w+)", notes)[1], False)


@pytest.mark.kernel
def test_libraries_resolve_without_access_to_map_files(reporting):
    pid, stack = reporting(build_c("backtrace", "-pie"))
    script = f"""
from fastpath.monitor.symbols.symbolizer import Symbolizer
import json, os
assert not any(os.path.exists(entry) for entry in os.scandir("/proc/{pid}/map_files"))
with Symbolizer() as symbolizer:
    (named,) = symbolizer.resolve({pid}, [{tuple(stack)}]).result()
    print(json.dumps([frame.function for frame in named.frames]))
"""
    without = "--bounding-set=-sys_admin,-checkpoint_restore"
    output = subprocess.check_output([peer("setpriv"), without, sys.executable, "-c", script])
    names = json.loads(output)
    assert names[0].endswith("read")
    assert names[1] == "copy_loop"


@pytest.mark.parametrize(
    ("change", "has_lines"),
    [
        ("--remove-section=.debug_aranges", True),  # Clang writes none
        ("--remove-section=.debug_abbrev", False),
        (f"--update-section=.debug_info={__file__}", False),
        (f"--update-section=.debug_line={__file__}", False),
    ],
    ids=["no index", "incomplete", "damaged entries", "damaged lines"],
)
def test_debug_information_costs_at_most_the_lines(
    symbolizer, reporting, tmp_path, change, has_lines
):
    binary = build_c("backtrace", "-pie", "-g")
    subprocess.run([peer("objcopy"), change, binary, tmp_path / "changed"], check=True)
    pid, stack = reporting(tmp_path / "changed")
    ((frames, _),) = symbolizer.resolve(pid, [tuple(stack)]).result()
    assert [frame.function for frame in frames[1:4]] == ["copy_loop", "handle", "main"]
    assert all(frame.line for frame in frames[1:4]) == has_lines
