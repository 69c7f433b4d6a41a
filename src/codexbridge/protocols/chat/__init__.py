"""OpenAI Chat Completions."""

from ..openai import CLIENT_HEADERS, error_body
from ..protocol import ClientSide, UpstreamSide
from .reader import ChatReader
from .request_reader import read_request
from .request_writer import write_request
from .unwrap import unwrap
from .writer import ChatWriter

CLIENT = ClientSide("/v1/chat/completions", read_request, ChatWriter, error_body)
UPSTREAM = UpstreamSide("/chat/completions", write_request, ChatReader, unwrap, client_headers=CLIENT_HEADERS)
