"""The scripted provider as an httpx2 transport."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator

import httpx2

from ._steps import Answer


class ScriptedTransport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """Answers sync and async clients from a script, honouring their read timeout."""

    def __init__(self, answer: Callable[[str, str, dict[str, str], bytes], Answer]) -> None:
        self._answer = answer

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        body = self._begin(request, request.read())
        body.wait(body.answer.pace.delay)
        return httpx2.Response(body.answer.status, headers=body.answer.headers, stream=body)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = self._begin(request, await request.aread())
        await body.await_(body.answer.pace.delay)
        return httpx2.Response(body.answer.status, headers=body.answer.headers, stream=body)

    def _begin(self, request: httpx2.Request, content: bytes) -> "_Body":
        answer = self._answer(request.method, request.url.path, dict(request.headers), content)
        return _Body(answer, request.extensions.get("timeout", {}).get("read") or threading.TIMEOUT_MAX)


class _Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, answer: Answer, timeout: float) -> None:
        self.answer, self._timeout, self._closed, self._over = answer, timeout, threading.Event(), False
        self._stall = 0 if answer.pace.stall_after is None else float("inf")

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self.answer.chunks:
            self.wait(self.answer.pace.gap)
            yield chunk
        self.wait(self._stall)
        self._end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self.answer.chunks:
            await self.await_(self.answer.pace.gap)
            yield chunk
        await self.await_(self._stall)
        self._end()

    def wait(self, seconds: float) -> None:
        self._closed.wait(min(seconds, self._timeout))
        self._waited(seconds)

    async def await_(self, seconds: float) -> None:
        await asyncio.sleep(min(seconds, self._timeout))
        self._waited(seconds)

    def close(self) -> None:
        self.answer.request.abandoned = not self._over
        self._closed.set()

    async def aclose(self) -> None:
        self.close()

    def _waited(self, seconds: float) -> None:
        if seconds > self._timeout:
            self.close()
            raise httpx2.ReadTimeout("the scripted provider is silent")

    def _end(self) -> None:
        self._over = True
        if self.answer.pace.drop_after is not None:
            raise httpx2.RemoteProtocolError("the scripted provider closed the connection mid-body")
