"""Readers for what users bring, and the error classes."""
