"""Runs each example against a scripted provider on loopback."""

import tomllib
from pathlib import Path

import anthropic
import httpx2
import openai

from codexbridge import get_profile
from codexbridge.gateway import Gateway, load_config
from codexbridge.testing import Failure, ScriptedProvider, serve
from examples import fastapi_app, sdk_transport, wrap_stream


def test_wrap_stream(capsys):
    with serve(ScriptedProvider(["Hello to you too."])) as url:
        wrap_stream.main(openai.OpenAI(base_url=url, api_key="dummy"), "m")
    assert capsys.readouterr().out == "Hello to you too.\n[response.completed]\n"


def test_sdk_transport(capsys):
    with serve(provider := ScriptedProvider(["21", "42"])) as url:
        sdk_transport.main(get_profile("chat").derive(base_url=url), "m")
    assert capsys.readouterr().out == "21\n42\n"
    assert [message["content"] for message in provider.requests[1].json["messages"]] == [
        "Pick a number.",
        "21",
        "Double it.",
    ]


def test_fastapi_app():
    with (
        serve(ScriptedProvider(["One", "Two"])) as upstream,
        serve(fastapi_app.create_app(get_profile("chat").derive(base_url=upstream), "token")) as url,
    ):
        assert httpx2.post(f"{url}/v1/responses", json={}).status_code == 401
        with openai.OpenAI(base_url=f"{url}/v1", api_key="token").responses.stream(model="m", input="Hi") as stream:
            assert stream.get_final_response().output_text == "One"
        messages = anthropic.Anthropic(base_url=url, auth_token="token").messages
        reply = messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
        assert reply.content[0].text == "Two"


def test_gateway_toml(monkeypatch):
    monkeypatch.delenv("CODEXBRIDGE_CLIENT_KEYS", raising=False)
    monkeypatch.setenv("ALICE_KEY", "a-dummy-key-for-alice")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    path = Path(__file__).with_name("gateway.toml")
    models = tomllib.loads(path.read_text())["models"]
    with serve(provider := ScriptedProvider([Failure(503), "From the spare."])) as upstream:
        for candidate in *models["coder"], models["claude-*"]:
            candidate["base_url"] = upstream
        with serve(Gateway(load_config(path, models=models).relay)) as url:
            response = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy").responses.create(model="coder", input="Hi")
    assert (response.model, response.output_text) == ("coder", "From the spare.")
    assert [request.json["model"] for request in provider.requests] == ["qwen3-coder", "claude-sonnet-4-5"]
