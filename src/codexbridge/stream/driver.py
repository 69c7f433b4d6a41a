"""Drives a reader with an upstream's bytes, and hands back what the client is to get."""

from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar, cast

from ..errors import BridgeError, UpstreamError
from ..framing.base import Event, Framing, Splitter, first_byte, too_large
from ..support.codec import Json
from ..support.upstream_errors import interrupted, is_heartbeat, unreadable
from .ending import Ending
from .forwarder import Forwarder
from .lane import Lane, Scout, learn
from .moves import Hold
from .reader import Reader, ReportedError
from .transcript import Transcript

Out = TypeVar("Out")
Pipe: TypeAlias = tuple[Reader, Forwarder | None]
"""A reader with all that stands behind it, and the forwarder if the reply is not translated."""


class Stream(Generic[Out]):
    """One reply, translated or forwarded as it arrives, as bytes or as events.

    Neither `feed` nor `close` raises because of the upstream's bytes.
    """

    def __init__(
        self, pipe: Pipe, framing: Framing, as_events: bool, pipe_for_json: Callable[[], Pipe] | None = None
    ) -> None:
        """`framing` is the upstream's. `pipe_for_json` takes over if a whole body comes, which has no frames."""
        self._pipe_for_json = pipe_for_json
        self._framing = framing
        self._as_events = as_events
        self._limits = pipe[0].context.limits
        self._room = self._limits.stream_bytes
        self._is_told = False  # the client has been given the ending
        self._lane: Lane | None = None
        self._scout = Scout(pipe[0].run_before_lane)
        self._body: bytearray | None  # the input, for as long as it is not known to be frames
        self.read_anew(pipe)

    @property
    def ending(self) -> Ending | None:
        """How the turn ended, once that is known. There is then no need to read on."""
        return self._machine.ending

    @property
    def has_output(self) -> bool:
        """Whether the model has begun to answer. Until then, another upstream could take over unnoticed."""
        machine = self._machine
        if machine.first_output_at is not None:
            return True
        # Where the upstream's own frames tell of the model's mistake, they are the answer, as on a direct line.
        error = machine.ending.error if machine.ending and self._forwarder and not machine.overruled else None
        return error is not None and error.fault == "model"

    @property
    def is_answering(self) -> bool:
        """Whether the model has begun to answer, even if a filter or a hook has kept all of that back so far."""
        return self._transcript.has_output or self.has_output

    @property
    def hold(self) -> Hold | None:
        """What the stream waits for, if it is paused. It still takes input and gives keepalives meanwhile."""
        return self._machine.hold

    @property
    def framing(self) -> Framing:
        """How the client's events are put on the wire. Its `content_type` is the one to answer with."""
        return self._machine.context.framing

    def feed(self, chunk: bytes) -> Out:
        """Take upstream bytes, cut anywhere, and return all that the client can be sent so far."""
        if type(chunk) is not bytes or not self._is_between_frames:
            return self._feed_pieces(chunk)
        lane = self._lane
        if lane is not None and (found := lane.read(chunk)):
            return found if type(found) is bytes else self._pass_fragment(lane, found, chunk)  # type: ignore[return-value,arg-type]
        event = self._framing.lone_event(chunk)
        if event is None or len(chunk) > self._limits.event_bytes:
            return self._feed_pieces(chunk)
        self._body = None
        return self._read(chunk, event)

    def keepalive(self) -> Out:
        """A real, harmless event that resets the client's idle timer. Comments do not reset Codex's."""
        if not self._is_told and (self._machine.ending is None or self._machine.hold is not None):
            if self._lane is not None:
                self._settle_lane(self._lane)
            if self._forwarder is not None:
                self._forwarder.keepalive()
            else:
                self._machine.ensure_started()
                self._machine.writer.keepalive()
        return self._take()

    def resume(self, outcome: Any = None) -> Out:
        """Give a paused stream what its `hold` waits for, and return what that lets through.

        `Hold.reason` says what the outcome must be.
        """
        hold, self._machine.hold = self._machine.hold, None
        if hold is None:
            raise BridgeError("The stream is not paused.", code="bridge.stream.not_paused")
        return self.apply(lambda transcript: hold.release(outcome))

    def apply(self, step: Callable[[Transcript], object]) -> Out:
        """For the bridge's own use: make moves that come from no bytes."""
        self._leave_lane()
        try:
            step(self._transcript)
        except Exception as fault:
            self._fail(_cause_of(fault, b""))
        return self._take()

    def read_anew(self, pipe: Pipe) -> None:
        """For the bridge's own use: take a further reply from the upstream, which continues the client's one."""
        self._connect(pipe)
        self._splitter: Splitter | None = None  # made for the first chunk that is not one frame
        self._is_between_frames = True
        self._body = bytearray()
        self._is_whole = False
        self._is_unterminated = False  # the input has ended, and the frame being read lacks its end

    def end_input(self, error: BaseException | str | None = None) -> Out:
        """End the input, but leave any `hold` in place. Pass `error` if the link broke."""
        if self._is_told and self._is_between_frames:
            return self._take_output(None)
        body = bytes(self._body) if self._body and self._is_whole else None
        self._body, outputs = None, []
        if body and self._framing.is_frames_after_all(body):
            outputs.append(self.feed(body.removeprefix(BOM_UTF8)))
            body = None
        if self._splitter and (rest := self._splitter.rest()).strip() and error is None:
            self._is_unterminated = True
            outputs.append(self._read(rest, None))
        self._leave_lane()
        if error is None and not self._transcript.is_over:
            self._read_to_end(body)
        if not self._transcript.is_over:
            cause = "broke off before its end" if self._transcript.is_started else "holds no event of its protocol"
            self._fail(interrupted(error or f"The upstream's reply {cause}."))
        return self._join([*outputs, self._take()])

    def close(self, error: BaseException | str | None = None) -> Out:
        """End the input and return the rest, with exactly one ending. Pass `error` if the link broke."""
        out = self.end_input(error)
        hold = self._machine.hold
        if hold is None:
            return out
        if self._machine.ending is not None:
            return self._join([out, self.resume(None if error is None else interrupted(error))])
        self._fail(interrupted(error or f"The stream was closed while it waited for its host: {hold.reason}."))
        return self._join([out, self._take()])

    def body(self) -> Json:
        """The unstreamed form of the reply. It exists once there is an `ending`."""
        if self._machine.ending is None:
            raise BridgeError("The stream has not ended.", code="bridge.stream.missing_terminal")
        if self._forwarder is None:
            return self._machine.writer.body(self._machine.ending)
        return self._forwarder.body(self._machine.ending)

    def _connect(self, pipe: Pipe) -> None:
        self._reader, self._forwarder = pipe
        self._transcript = self._reader.transcript
        self._machine = self._transcript.machine
        output = self._forwarder or self._machine.writer
        self._take_output: Callable[[Ending | None], Out]
        self._take_output = output.take_events if self._as_events else output.take_bytes  # type: ignore[assignment]

    def _feed_pieces(self, chunk: bytes) -> Out:
        if not isinstance(chunk, bytes | bytearray):
            message = f"A chunk must be bytes, not {type(chunk).__name__}: pass what the upstream sent, undecoded."
            raise BridgeError(message, code="bridge.input.invalid", path="chunk")
        self._is_between_frames = False
        if self._body is not None and not (chunk := self._sniff(self._body, chunk)):
            return self._take()
        self._splitter = splitter = self._splitter or self._framing.splitter(self._limits.event_bytes)
        outputs = [self._translate(frame) for frame in splitter.split(chunk)]
        if splitter.overflowed:
            self._fail(too_large(self._limits.event_bytes))
            outputs.append(self._take())
        self._is_between_frames = splitter.is_between_frames
        return self._join(outputs)

    def _sniff(self, body: bytearray, chunk: bytes) -> bytes:
        """Providers send JSON where a stream was due, so the first byte decides. Returns what is frames."""
        if not self._is_whole and (opening := first_byte(chunk)):
            if not self._framing.is_whole_body(opening, streamed=self._machine.context.streaming):
                self._body = None
                return (bytes(body) + chunk).removeprefix(BOM_UTF8)
            self._is_whole = True
        if self._machine.ending is None:
            body += chunk
        if len(body) > self._limits.event_bytes:
            self._fail(too_large(self._limits.event_bytes, "A reply"))
        return b""

    def _translate(self, frame: bytes) -> Out:
        if (lane := self._lane) is not None and (found := lane.read(frame)):
            return found if type(found) is bytes else self._pass_fragment(lane, found, frame)  # type: ignore[return-value,arg-type]
        return self._read(frame, None)

    def _read(self, frame: bytes, event: Event | None) -> Out:
        """The general path. `event` is what the frame holds, if that is known already."""
        if self._lane is not None:
            self._leave_lane()
        if self._transcript.is_over:
            if self._forwarder is not None:
                self._forwarder.keep_trailing(frame, terminated=not self._is_unterminated)
            return self._take()
        data = b""
        self._room = room = self._room - len(frame)
        try:
            if room < 0:
                raise too_large(self._limits.stream_bytes, "The stream")
            data, name = event or self._framing.decode(frame)
            text = self._reader.read(data, name) if data else None
        except ReportedError as reported:
            self._fail(reported.error)
            text = None
        except Exception as fault:
            self._refuse_frame(fault, data)
            return self._take()
        if self._forwarder is not None:
            self._forwarder.keep(self._framing.terminated(frame) if self._is_unterminated else frame, data)
        if text is None:
            self._scout.run = 0
        elif (before := self._scout.see(frame)) and frame.endswith(self._framing.frame_ends):
            self._lane = learn(frame, before, text, self._reader, min(room, self._limits.event_bytes))
            if self._lane is not None:
                return self._take_and_steer(self._lane, text)
        take = self._take_output
        return take(None) if self._machine.ending is None else self._take()

    def _refuse_frame(self, fault: Exception, data: bytes) -> None:
        if data and is_heartbeat(data):
            self._machine.context.log.repaired("output.heartbeat", "output", "a frame that said nothing was skipped")
        elif self._is_unterminated and not isinstance(fault, UpstreamError):
            self._fail(interrupted("The upstream's reply broke off mid-event."))
        else:
            self._fail(unreadable(fault, data))

    def _read_to_end(self, whole_body: bytes | None) -> None:
        if whole_body and self._pipe_for_json is not None:
            self._connect(self._pipe_for_json())
        try:
            if whole_body:
                self._reader.read_whole(whole_body)
            if not self._transcript.is_over:
                self._reader.end()
        except Exception as fault:
            self._fail(_cause_of(fault, whole_body or b""))
            if not isinstance(fault, ReportedError):
                return
        ending = self._machine.ending
        if self._forwarder is not None and whole_body:
            self._forwarder.keep_whole(whole_body)
        elif self._forwarder is not None and ending is not None and ending.error is None:
            self._forwarder.supply_omitted_frame()

    def _pass_fragment(self, lane: Lane, text: str, frame: bytes) -> Out:
        """For a fragment that the lane has recognised, but cannot carry all the way."""
        self._settle_lane(lane)
        try:
            lane.block.said.extend(text.encode())
            lane.watcher.write(lane.block, text)
        except Exception as fault:
            self._fail(_cause_of(fault, b""))
            return self._take()
        if self._forwarder is not None:
            self._forwarder.keep_fragment(frame)
        if self._machine.ending is None:
            return self._take_and_steer(lane, text)
        self._leave_lane()
        return self._take()

    def _take_and_steer(self, lane: Lane, text: str) -> Out:
        """Take the output for the fragment `text`, and show the lane what it may do with the next ones."""
        machine, forwarder = self._machine, self._forwarder
        is_one_plain_event = machine.last_written is text and len(machine.writer.events) == 1
        out = self._take_output(None)
        if not isinstance(out, bytes):
            return out
        lane.watcher = watcher = lane.watcher.watcher(lane.block)
        passage = watcher.passage(lane.block)
        if passage is not None and passage.block is not lane.target:
            if forwarder is not None and not forwarder.changes_fragments:
                lane.forwards, lane.target = True, passage.block
            elif is_one_plain_event:
                lane.remember_event(out, text, passage.block, machine.writer)
        lane.follow(passage)
        return out

    def _settle_lane(self, lane: Lane) -> None:
        lane.settle()
        if lane.forwards and lane.last_frame and self._forwarder is not None:
            self._forwarder.last = lane.last_frame

    def _leave_lane(self) -> None:
        if (lane := self._lane) is not None:
            self._settle_lane(lane)
            if lane.last_frame and self._machine.ending is None:
                self._reader.catch_up(lane.last_frame)
            self._room -= self._scout.leave(lane)
            self._lane = None

    def _fail(self, error: UpstreamError) -> None:
        self._leave_lane()
        machine = self._machine
        if machine.ending is None:
            machine.ensure_started()
            try:
                self._transcript.fail(error)
            except Exception:  # a filter that raises must not keep the client from its ending
                if machine.ending is None:
                    machine.fail(error)

    def _take(self) -> Out:
        """All that the client can be sent. The ending is part of it once, as soon as nothing holds it."""
        ending = self._machine.ending
        if self._is_told or self._machine.hold is not None:
            ending = None
        elif ending is not None:
            self._is_told = True
        return self._take_output(ending)

    def _join(self, outputs: list[Any]) -> Out:
        return cast(Out, [event for events in outputs for event in events] if self._as_events else b"".join(outputs))


def _cause_of(fault: Exception, data: bytes) -> UpstreamError:
    return fault.error if isinstance(fault, ReportedError) else unreadable(fault, data)
