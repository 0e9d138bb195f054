"""Baselines beyond one host: files, and a store that all hosts share."""
