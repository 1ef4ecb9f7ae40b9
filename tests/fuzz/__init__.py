"""Fuzzes the readers of files and requests: see docs/reliability.md."""
