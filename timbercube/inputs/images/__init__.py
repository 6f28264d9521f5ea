"""Photographs of wood: finding them, decoding them, and the tables that describe them."""
