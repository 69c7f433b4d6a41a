"""The relay in Flask."""

import httpx2
from flask import Flask, Response, request

from codexbridge.integrations import Relay, handle


def create_app(relay: Relay) -> Flask:
    """Serves every protocol under /v1."""
    app, http = Flask(__name__), httpx2.Client()
    app.config["MAX_CONTENT_LENGTH"] = relay.limits.request_bytes

    @app.route("/v1/<path:api>", methods=["GET", "POST"])
    def serve(api: str) -> Response:
        answer = handle(relay, request.method, request.full_path, request.headers, request.get_data(), http)
        return Response(answer, answer.status, answer.headers)

    return app
