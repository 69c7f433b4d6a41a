"""Bedrock Converse, as an upstream only."""

from ..base import Protocol

PROTOCOL = Protocol("converse")
