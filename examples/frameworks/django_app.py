"""The relay in Django, under WSGI. Raise DATA_UPLOAD_MAX_MEMORY_SIZE, as a long conversation passes 2.5 MB."""

import httpx2
from django.http import HttpRequest, StreamingHttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from codexbridge.integrations import Relay, handle


def create_urls(relay: Relay) -> list[object]:
    """Serves every protocol under /v1."""
    http = httpx2.Client()

    @csrf_exempt  # the relay refuses the content types that another site's page can send
    def serve(request: HttpRequest, api: str) -> StreamingHttpResponse:
        answer = handle(relay, request.method, request.get_full_path(), request.headers, request.body, http)
        return StreamingHttpResponse(answer, status=answer.status, headers=answer.headers)

    return [path("v1/<path:api>", serve)]
