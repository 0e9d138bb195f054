"""The settings, and how they are read and checked."""

from fastpath.monitor.config.loading import load_settings
from fastpath.monitor.config.validation import split_address

__all__ = ["load_settings", "split_address"]
