"""Anthropic Messages."""

from ..protocol import ClientSide, UpstreamSide
from .reader import MessagesReader
from .request_reader import read_request
from .request_writer import write_request
from .unwrap import unwrap
from .writer import MessagesWriter, error_body

CLIENT = ClientSide("/v1/messages", read_request, MessagesWriter, error_body)
UPSTREAM = UpstreamSide(
    "/v1/messages",
    write_request,
    MessagesReader,
    unwrap,
    {"anthropic-version": "2023-06-01"},
    ("anthropic-beta", "anthropic-version"),
)
