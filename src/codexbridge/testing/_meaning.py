"""What a stream, a reply or a request's history says. Lenient, so that it reads providers and translations alike."""

from ._oracles import ORACLES
from ._turns import Protocol, Turn
from ._wire import Json, decode, mapping, parse


def read(capture: bytes, protocol: Protocol) -> Turn:
    """What a stream or a whole reply says. Empty parts are left out; Chat's come as reasoning, words, then calls."""
    oracle = ORACLES[protocol]
    if not oracle.wire.is_whole(capture):
        return oracle.read_stream(oracle.wire.frames(capture))
    body = mapping(parse(decode(capture)))
    return oracle.read_reply(body) if body else Turn(ending="cut")


def read_history(request: Json, protocol: Protocol) -> list[Turn]:
    """The model's earlier turns, as a request replays them."""
    return ORACLES[protocol].read_history(request)
