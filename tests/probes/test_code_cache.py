"""Compiled code that is kept from one start to the next."""

import os
from functools import partial

import pytest

from fastpath.probes import abi, btf, code_cache, compiler, features
from fastpath.probes.code_cache import Compiled
from fastpath.probes.programs import swap_maps
from fastpath.probes.scope import Scope

SOME = Compiled({"on_exit": b"code"}, [3, 4])


@pytest.mark.kernel
def test_kept_code_is_what_compiling_gives_on_the_new_maps(tmp_path, monkeypatch):
    for name in "get", "put":
        monkeypatch.setattr(code_cache, name, partial(getattr(code_cache, name), folder=tmp_path))
    tmp_path.chmod(0o700)
    types = btf.Types()
    arguments = "tracepoint", Scope(pids=(1,)), abi.Limits(), types, features.detect(types)
    fresh, kept = compiler.compile_probes(*arguments), compiler.compile_probes(*arguments)
    try:
        with pytest.raises(Exception, match="Unknown program"):
            kept.module.dump_func(b"on_exit")
        names = b"boards", b"processes", b"members", b"sequels", b"run_times"
        swaps = dict(zip(*map(compiler._maps_of, (fresh.module, kept.module)), strict=True))
        assert all(swaps[fresh.module[n].map_fd] == kept.module[n].map_fd != 0 for n in names)
        assert kept.functions == {n: swap_maps(code, swaps) for n, code in fresh.functions.items()}
    finally:
        fresh.module.cleanup()
        kept.module.cleanup()


def test_a_folder_that_others_can_write_is_neither_read_nor_written(tmp_path):
    code_cache.put("first", SOME, folder := tmp_path / "code")
    assert code_cache.get("first", folder) == SOME
    folder.chmod(0o770)
    code_cache.put("second", SOME, folder)
    assert (code_cache.get("first", folder), os.listdir(folder)) == (None, ["first"])


def test_a_damaged_entry_is_a_miss(tmp_path):
    code_cache.put("key", SOME, folder := tmp_path / "code")
    os.truncate(folder / "key", 10)
    assert code_cache.get("key", folder) is None


def test_the_entries_are_bounded(tmp_path):
    for number in range(2 * code_cache.MAX_ENTRIES):
        code_cache.put(str(number), SOME, tmp_path / "code")
    assert len(os.listdir(tmp_path / "code")) == code_cache.MAX_ENTRIES
