import json

import pytest

from codexbridge import RequestError
from codexbridge.tokens import estimate_tokens

PROSE = "Seven b" * 500  # 3,500 bytes


def count(*blocks, role="user", **fields):
    messages = [{"role": role, "content": [{"type": "text", "text": "Hi"}, *blocks]}]
    return estimate_tokens(json.dumps({"model": "m", "messages": messages, **fields}))


def encoded(kind, size):
    return {"type": kind, "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * (size // 4)}}


@pytest.mark.parametrize(
    "fields",
    [
        {"system": PROSE},
        {"tools": [{"name": "f", "description": PROSE, "input_schema": {"type": "object"}}]},
        {"tools": [{"name": "f", "input_schema": {"type": "object", "description": PROSE}}]},
        {"output_config": {"format": {"type": "json_schema", "schema": {"description": PROSE}}}},
    ],
)
def test_the_prompt_tools_and_schema_count(fields):
    assert 1000 <= count(**fields) - count() < 1030


@pytest.mark.parametrize(
    "block",
    [
        {"type": "text", "text": PROSE},
        {"type": "text", "text": "漢" * 1167},
        {"type": "thinking", "thinking": PROSE, "signature": "QUJD" * 9999},
        {"type": "tool_use", "id": "c", "name": "f", "input": {"a": PROSE}},
        {"type": "tool_result", "tool_use_id": "c", "content": PROSE},
        {"type": "document", "source": {"type": "text", "data": PROSE}},
    ],
)
def test_text_counts_wherever_it_is(block):
    assert 1000 <= count(block, role="assistant") - count() < 1030


def test_base64_is_not_counted_as_text():
    assert count(encoded("image", 1_000_000)) == count(encoded("image", 100)) == count() + 1600
    assert count({"type": "tool_result", "tool_use_id": "c", "content": [encoded("image", 1_000_000)]}) < 1620
    assert count(encoded("document", 250_000)) == count() + 3 * 1600
    assert count({"type": "redacted_thinking", "data": "QUJD" * 9999}, role="assistant") < 30


@pytest.mark.parametrize(("body", "cause"), [(b"{", "JSON"), ({"model": "m"}, "messages")])
def test_a_bad_request_gets_a_messages_error(body, cause):
    with pytest.raises(RequestError) as caught:
        estimate_tokens(body)
    answer = json.loads(caught.value.body)
    assert (caught.value.status, answer["type"], answer["error"]["type"]) == (400, "error", "invalid_request_error")
    assert cause in answer["error"]["message"]
