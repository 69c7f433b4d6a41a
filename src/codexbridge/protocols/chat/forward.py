"""Takes our envelopes out of a Chat request that goes to a Chat provider as it is."""

from ...request.envelope import Opener, is_envelope
from ...support.codec import Json
from ..fields import objects_in
from .request_writer import restore_fields


def unwrap(body: Json, opener: Opener) -> None:
    for at, message in enumerate(objects_in(body.get("messages"))):
        details = objects_in(message.get("reasoning_details"))
        ours = [detail["data"] for detail in details if is_envelope(detail.get("data"))]
        if not ours:
            continue
        del message["reasoning_details"]
        if others := [detail for detail in details if not is_envelope(detail.get("data"))]:
            message["reasoning_details"] = others
        for envelope in ours:
            restore_fields(message, opener.open(envelope, f"messages[{at}]") or {})
