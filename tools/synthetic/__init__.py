"""The parts of synthetic_gguf.py."""
