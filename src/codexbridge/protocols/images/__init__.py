"""OpenAI Images, as a client only: a Responses upstream draws with its image tool."""

from ..openai import error_body
from ..protocol import ClientSide
from .request_reader import read_request
from .writer import ImagesWriter

CLIENT = ClientSide("/v1/images/generations", read_request, ImagesWriter, error_body)
