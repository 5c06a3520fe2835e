"""Compares dunnock's speed with llama.cpp's. `scripts/compare --help` says how."""
