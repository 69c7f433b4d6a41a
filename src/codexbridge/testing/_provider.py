"""A provider that plays a script, in whichever protocol it is asked."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import TYPE_CHECKING, Any

from ._findings import Finding, Findings
from ._meaning import read, read_history
from ._oracles import ORACLES, PLAINEST
from ._render import error_body, render
from ._steps import Answer, Paced, Raw, Received, Step
from ._turns import Call, Failure, Reasoning, Turn
from ._wire import decode, mapping, parse, string

if TYPE_CHECKING:
    from ._transport import ScriptedTransport

_Message = MutableMapping[str, Any]


class ScriptedProvider:
    """A fake provider: an ASGI app, with an httpx2 `transport`, that answers each request with the script's next step.

    A step is a `Turn`, a string of text, a `Failure`, `Raw` bytes, any of them `Paced`, or a function from the
    `Received` request to a step. A function in place of the script answers every request. The path picks the protocol.

    Like a vendor, it answers 400 to a malformed request, and to one that alters or loses the signatures it issued;
    `deepseek=True` adds DeepSeek's refusals and `enforce=False` accepts anything. A refused request uses up no step.
    `requests` lists all that it saw and `refusals` why it refused any.
    """

    def __init__(
        self,
        script: Iterable[Step] | Callable[[Received], Step],
        *,
        quirks: Iterable[str] = (),
        fragment: int = 8,
        deepseek: bool = False,
        enforce: bool = True,
    ) -> None:
        self.requests: list[Received] = []
        self.refusals: list[str] = []
        self._script = script if callable(script) else iter(script)
        self._quirks, self._fragment, self._deepseek, self._enforce = tuple(quirks), fragment, deepseek, enforce
        self._signed: dict[str, str] = {}  # each signature issued, and the reasoning that it signs
        self._by_call: dict[str, Turn] = {}
        self._lock = threading.Lock()

    @property
    def transport(self) -> "ScriptedTransport":
        """A transport for `httpx2.Client` and `httpx2.AsyncClient` alike, which opens no socket."""
        from codexbridge.support.extras import needs

        with needs("testing"):
            from ._transport import ScriptedTransport
        return ScriptedTransport(self._answer)

    async def __call__(
        self, scope: _Message, receive: Callable[[], Awaitable[_Message]], send: Callable[[_Message], Awaitable[None]]
    ) -> None:
        """Serves one ASGI request."""
        if scope["type"] != "http":
            return
        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        answer = self._answer(scope["method"], scope["path"], headers, b"".join(m.get("body", b"") for m in messages))
        sending, leaving = asyncio.ensure_future(_send(answer, send)), asyncio.ensure_future(receive())
        try:
            await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                sending.result()
        finally:
            answer.request.abandoned = sending.cancel()
            leaving.cancel()

    def _answer(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Answer:
        request = Received(method, path, headers, body, mapping(parse(decode(body))), None)
        for oracle in ORACLES.values() if method == "POST" else ():
            if (json := oracle.from_wire(path, request.json)) is not None:
                request.protocol, request.json = oracle.name, json
                break
        with self._lock:
            self.requests.append(request)
            serial = len(self.requests)
            problem = "; ".join(f"{each.position}: {each.message}" for each in self._objections(request))
            step = None if problem else self._script if callable(self._script) else next(self._script, None)
            if step is None:
                self.refusals.append(problem or f"the script has no step left for request {serial}")
                step = Failure(400, self.refusals[-1])
        pace = Paced("")
        while callable(step) or isinstance(step, Paced):
            step, pace = (step.step, step) if isinstance(step, Paced) else (step(request), pace)
        raw = (
            step
            if isinstance(step, Raw)
            else self._render(Turn(step) if isinstance(step, str) else step, request, serial)
        )
        chunks = [raw.body] if isinstance(raw.body, bytes) else raw.body
        return Answer(request, raw.status, raw.headers, chunks[: pace.stall_after][: pace.drop_after], pace)

    def _render(self, step: Turn | Failure, request: Received, serial: int) -> Raw:
        protocol, stream = request.protocol, bool(request.json.get("stream"))
        if isinstance(step, Turn) and protocol and (stream or not step.failure):
            model = string(request.json, "model")
            if not ORACLES[protocol].sends_usage(request.json):
                step = Turn(*step.parts, ending=step.ending, failure=step.failure)
            chunks = render(
                step, protocol, stream=stream, quirks=self._quirks, fragment=self._fragment, model=model, serial=serial
            )
            sent = read(b"".join(chunks), protocol)
            with self._lock:
                self._signed |= {p.signature: getattr(p, "text", "") for p in sent.parts if hasattr(p, "signature")}
                self._by_call |= {call.id: sent for call in sent.calls if call.id}
            return Raw(
                chunks, 200, {"content-type": ORACLES[protocol].wire.content_type if stream else "application/json"}
            )
        failure = step if isinstance(step, Failure) else step.failure or Failure(404, f"No API at {request.path}.")
        headers = {"content-type": "application/json", **failure.headers}
        return Raw(error_body(protocol or PLAINEST.name, failure), failure.status, headers)

    def _objections(self, request: Received) -> Findings:
        if not self._enforce:
            return
        if request.protocol is None:
            yield Finding(f"{request.method} {request.path}", "field", "no such API (enforce=False serves any path)")
            return
        oracle = ORACLES[request.protocol]
        yield from oracle.check_request(request.json)
        if self._deepseek and (check := oracle.vendor_checks.get("deepseek")):
            yield from check(request.json)
        needed = oracle.wants_signatures(request.json)
        for number, turn in enumerate(read_history(request.json, request.protocol), 1):
            at, issued = f"assistant turn {number}", self._by_call.get(turn.calls[0].id) if turn.calls else None
            signed = [part for part in turn.parts if isinstance(part, Reasoning) and part.signature]
            if not self._signed.keys() >= set(turn.signatures):
                yield Finding(at, "signature", "a signature is not one that this provider issued")
            elif oracle.signs_text and any(self._signed[part.signature] != part.text for part in signed):
                yield Finding(at, "signature", "signed thinking was changed")
            elif needed and issued and not set(issued.signatures) <= set(turn.signatures):
                yield Finding(at, "signature", "a turn that called tools came back without its signatures")
            elif needed and any(self._is_moved(call) for call in turn.calls):
                yield Finding(at, "signature", "a signature is not on the call that it came with")

    def _is_moved(self, call: Call) -> bool:
        issued = self._by_call.get(call.id, Turn()).calls
        return any(each.id == call.id and each.signature not in ("", call.signature) for each in issued)


async def _send(answer: Answer, send: Callable[[_Message], Awaitable[None]]) -> None:
    await asyncio.sleep(answer.pace.delay)
    headers = [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in answer.headers.items()]
    await send({"type": "http.response.start", "status": answer.status, "headers": headers})
    for chunk in answer.chunks:
        await asyncio.sleep(answer.pace.gap)
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    if answer.pace.stall_after is not None:
        await asyncio.Event().wait()
    if answer.pace.drop_after is None:  # a server closes the connection of a response that is left unfinished
        await send({"type": "http.response.body"})
