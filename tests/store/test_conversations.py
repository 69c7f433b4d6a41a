import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from codexbridge import Bridge, BridgeError, Limits, RequestError, UpstreamError
from codexbridge.store import Conversations, MemoryStore, SQLiteStore
from codexbridge.testing import Call, Reasoning, Turn, check, read, render

BRIDGE = Bridge("responses", "chat")
TOOLS = [{"type": "function", "name": "add", "parameters": {"type": "object"}}]


class Watched(MemoryStore):
    reads = written = 0

    def get(self, keys, ttl):
        self.reads += 1
        return super().get(keys, ttl)

    def put(self, entries, ttl):
        self.written += sum(len(key) + len(value) for key, value in entries.items())
        super().put(entries, ttl)


@pytest.fixture
def conversations(store):
    return Conversations(store)


def ask(conversations, given, after=None, answer=None, owner="", **fields):
    """Plays one turn. Returns the response and the messages that the provider was sent."""
    body = {"model": "m", "input": given, "previous_response_id": after and after["id"], **fields}
    turn = conversations.resolve(json.dumps(body).encode(), owner)
    exchange = BRIDGE.begin(turn.body, history=turn.history)
    assert not check(exchange.request.body)
    reply = exchange.reply(200, render(answer or Turn(f"re {given}"), "chat", stream=False)[0])
    conversations.save(turn, reply.body)
    return json.loads(reply.body), exchange.request.json["messages"]


def words(messages):
    return [message["content"] for message in messages]


def refusal(function, *args, **kwargs):
    with pytest.raises(RequestError) as caught:
        function(*args, **kwargs)
    return caught.value.status, json.loads(caught.value.body)["error"]["code"]


def reference(response):
    return [{"type": "item_reference", "id": response["output"][0]["id"]}]


NO_PREVIOUS = 400, "previous_response_not_found"


def test_a_chain_replays_its_turns_but_not_their_instructions(conversations):
    first, _ = ask(conversations, "a", instructions="Old.")
    second, _ = ask(conversations, "b", first)
    third, sent = ask(conversations, "c", second, instructions="New.")
    assert words(sent) == ["New.", "a", "re a", "b", "re b", "c"]
    assert third["previous_response_id"] == second["id"]


def test_branches_do_not_see_each_other(conversations):
    root, _ = ask(conversations, "a")
    left, right = ask(conversations, "left", root)[0], ask(conversations, "right", root)[0]
    assert words(ask(conversations, "z", left)[1]) == ["a", "re a", "left", "re left", "z"]
    assert words(ask(conversations, "z", right)[1]) == ["a", "re a", "right", "re right", "z"]


def test_a_tool_loop_keeps_its_reasoning_and_signature(conversations):
    first, _ = ask(conversations, "a", answer=Turn(Reasoning("Hm."), Call("add", id="c", signature="sig")), tools=TOOLS)
    _, sent = ask(conversations, [{"type": "function_call_output", "call_id": "c", "output": "3"}], first, tools=TOOLS)
    assert sent[1]["reasoning_content"] == "Hm." and "sig" in str(sent[1]["tool_calls"])
    assert sent[2] == {"role": "tool", "tool_call_id": "c", "content": "3"}


@pytest.mark.parametrize("rest", [(), (Call("add", '{"a":'),)])
def test_an_incomplete_turn_can_be_continued(conversations, rest):
    first, _ = ask(conversations, "a", answer=Turn("Half", *rest, ending="length"), tools=TOOLS)
    assert first["status"] == "incomplete"
    assert words(ask(conversations, "b", first, tools=TOOLS)[1])[:2] == ["a", "Half"]


def test_store_false_reads_but_does_not_write(conversations):
    second, sent = ask(conversations, "b", ask(conversations, "a")[0], store=False)
    assert words(sent) == ["a", "re a", "b"]
    assert refusal(ask, conversations, "c", second) == NO_PREVIOUS


@pytest.mark.parametrize("form", [dict, json.dumps, lambda body: json.dumps(body).encode()])
def test_a_stateless_request_is_left_alone(form):
    body = form({"store": False, "input": [{"role": "user", "id": "msg_1", "content": "item_reference"}]})
    conversations = Conversations(store := Watched())
    turn = conversations.resolve(body)
    conversations.save(turn, {"id": "resp_1", "status": "completed", "output": []})
    assert turn.body is body and turn.history is None and not conversations.uses_store(body)
    assert store.reads == store.written == 0


def test_references_are_expanded_and_outlive_their_source(conversations):
    first, _ = ask(conversations, "a")
    untyped = {"id": first["output"][0]["id"]}
    assert words(ask(conversations, [{"role": "user", "content": "q"}, untyped], store=False)[1]) == ["q", "re a"]
    second, _ = ask(conversations, [*reference(first), {"role": "user", "content": "b"}], answer=Turn("ok"))
    conversations.delete(first["id"])
    assert words(ask(conversations, "c", second)[1]) == ["re a", "b", "ok", "c"]
    assert refusal(ask, conversations, reference(first)) == (404, "item_not_found")


def test_get_returns_the_response_until_it_is_deleted(conversations):
    first, _ = ask(conversations, "a", instructions="Be brief.", tools=TOOLS)
    second, _ = ask(conversations, "b", first)
    assert conversations.get(first["id"]) == first
    assert conversations.delete(first["id"]) == {"id": first["id"], "object": "response", "deleted": True}
    for method in conversations.get, conversations.delete:
        assert refusal(method, first["id"]) == (404, "response_not_found")
    assert refusal(ask, conversations, "c", second) == NO_PREVIOUS


def test_another_owner_finds_nothing(conversations):
    first, _ = ask(conversations, "a", owner="key-1")
    assert refusal(ask, conversations, "b", first, owner="key-2") == NO_PREVIOUS
    assert refusal(ask, conversations, reference(first), owner="key-2") == (404, "item_not_found")
    for method in conversations.get, conversations.delete:
        assert refusal(method, first["id"], "key-2") == (404, "response_not_found")
    assert conversations.get(first["id"], "key-1") == first


def test_a_live_chain_keeps_its_early_links(store):
    brief, lasting = Conversations(store, ttl=1), Conversations(store, ttl=60)
    idle, _ = ask(brief, "idle")
    second, _ = ask(brief, "b", ask(brief, "a")[0])
    third, _ = ask(lasting, "c", second)
    time.sleep(1.05)
    assert words(ask(lasting, "d", third)[1])[:2] == ["a", "re a"]
    assert refusal(ask, lasting, "b", idle) == NO_PREVIOUS


def test_a_compacted_turn_replaces_what_came_before(conversations):
    first, _ = ask(conversations, "a")
    compacted, _ = ask(conversations, [{"type": "compaction_trigger"}], first, Turn("The gist."))
    after, sent = ask(conversations, "b", compacted)
    assert "The gist." in str(sent) and "re a" not in str(sent)
    assert after["output"][0]["content"][0]["text"] == "re b"


def test_storage_is_linear_and_a_long_chain_takes_few_reads():
    conversations, written = Conversations(store := Watched()), []
    for number in range(600):
        store.reads = 0
        turn = conversations.resolve(
            {"input": str(number), "previous_response_id": str(number - 1) if number else None}
        )
        assert [item["content"] for item in turn.history or ()] == list(map(str, range(number)))
        assert store.reads <= 10
        conversations.save(turn, {"id": str(number), "status": "completed", "output": []})
        written.append(store.written)
    assert written[599] < 2.1 * written[299]


def test_an_upstreams_own_ids_can_pass_through_and_are_not_saved(conversations):
    for fields in {"previous_response_id": "resp_theirs", "input": "a"}, {"input": [{"id": "msg_theirs"}]}:
        turn = conversations.resolve({"model": "m", **fields}, pass_unknown=True)
        sent = Bridge("responses", "responses").begin(turn.body, history=turn.history).request.json
        assert sent == {"model": "m", **fields} and not turn.saves
    ours, _ = ask(conversations, "a", store=False)
    assert refusal(conversations.resolve, {"previous_response_id": ours["id"]}, pass_unknown=True) == NO_PREVIOUS


def test_an_upstream_that_repeats_an_id_makes_no_endless_chain(conversations):
    for previous in None, "same":
        turn = conversations.resolve({"input": "a", "previous_response_id": previous})
        conversations.save(turn, {"id": "same", "status": "completed", "output": []})
    assert refusal(conversations.resolve, {"previous_response_id": "same"}) == NO_PREVIOUS


def test_a_failed_turn_is_not_kept(conversations):
    conversations.save(conversations.resolve({"input": "a"}), {"id": "resp_1", "status": "failed", "output": []})
    assert refusal(conversations.get, "resp_1") == (404, "response_not_found")


def test_the_client_is_told_when_the_store_fails(tmp_path):
    conversations = Conversations(SQLiteStore(tmp_path / "turns.db"))
    turn = conversations.resolve({"model": "m", "input": "a", "stream": True})
    stream = BRIDGE.begin(turn.body).stream(hold_ending=True)
    sent = stream.feed(b"".join(render(Turn("Hi."), "chat"))) + stream.end_input()
    conversations.store.close()
    with pytest.raises(UpstreamError, match="could not be saved") as caught:
        conversations.save(turn, stream.body())
    assert read(sent + stream.close(caught.value), "responses").ending == "error"
    assert refusal(conversations.resolve, {"previous_response_id": "resp_1"}) == (503, "store_failed")


def test_history_past_the_request_limit_is_refused(store):
    conversations = Conversations(store, limits=Limits(request_bytes=5000))
    first, _ = ask(conversations, "a" * 1500)
    assert refusal(ask, conversations, reference(first) * 4) == (413, "request_too_large")
    assert refusal(ask, conversations, "c", ask(conversations, "b" * 1500, first)[0]) == (413, "request_too_large")


@pytest.mark.parametrize(
    "body", [b"", b"\xff", b"[]", b"[" * 9999, {"previous_response_id": 1}, {"input": [1]}, {"store": "no"}], ids=type
)
def test_a_malformed_request_gets_a_ready_400(body):
    assert refusal(Conversations().resolve, body)[0] == 400


def test_a_byte_order_mark_and_a_lone_surrogate_are_read():
    first, _ = ask(conversations := Conversations(), "a")
    body = json.dumps({"previous_response_id": first["id"], "input": "\ud83d"}).encode("utf-8-sig")
    assert len(conversations.resolve(body).history) == 2


def test_a_ttl_must_be_positive():
    with pytest.raises(BridgeError, match="ttl"):
        Conversations(ttl=0)


def test_version_1_records_stay_readable_and_later_ones_are_refused(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "turns.db", isolation_level=None)) as db:
        db.executescript(Path(__file__).with_name("version-1.sql").read_text())
        with closing(SQLiteStore(path)) as store:
            conversations = Conversations(store)
            last = conversations.get("resp_3", "key-1")
            assert words(ask(conversations, "4", last, owner="key-1")[1]) == "1,re 1,2,re 2,3,re 3,4".split(",")
            assert words(ask(conversations, reference(last), owner="key-1")[1]) == ["re 3"]
            db.execute("""UPDATE codexbridge SET value = CAST('{"version":2}' AS BLOB)""")
            with pytest.raises(RequestError, match="version is unknown"):
                conversations.get("resp_3", "key-1")
