"""OpenAI Responses."""

from ..openai import CLIENT_HEADERS, error_body
from ..protocol import ClientSide, UpstreamSide
from .compaction import writer_for
from .reader import ResponsesReader
from .request_reader import read_request
from .request_writer import write_request
from .unwrap import unwrap

CLIENT = ClientSide("/v1/responses", read_request, writer_for, error_body)
UPSTREAM = UpstreamSide("/responses", write_request, ResponsesReader, unwrap, client_headers=CLIENT_HEADERS)
