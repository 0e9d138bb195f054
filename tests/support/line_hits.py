"""Runs at the start of each Python process that line_coverage.py measures, from its folder."""

import builtins
import marshal
import mmap
import os
from importlib.machinery import SourceFileLoader

FOLDER = os.path.dirname(__file__)
plain_code = SourceFileLoader.get_code


def marked_code(loader, name):
    try:
        with open(FOLDER + os.path.realpath(loader.path), "rb") as file:
            return marshal.load(file)
    except FileNotFoundError:  # not one of the product's modules
        return plain_code(loader, name)


with open(os.path.join(FOLDER, "hits"), "r+b") as hits:
    builtins.__hits__ = mmap.mmap(hits.fileno(), 0)
SourceFileLoader.get_code = marked_code
