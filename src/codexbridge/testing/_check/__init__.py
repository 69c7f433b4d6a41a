"""Conformance checks, written from what clients and vendors were seen to need and not from the core."""
