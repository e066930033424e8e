"""Typed, validated settings. Their default values live in conf/."""
