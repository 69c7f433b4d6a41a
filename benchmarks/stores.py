"""What a long chain costs in each store: `python benchmarks/stores.py [STORE ...]`, such as a scratch Redis's URL."""

import json
import sys
import tempfile
from contextlib import closing
from statistics import median
from timeit import repeat
from uuid import uuid4

from codexbridge import Bridge
from codexbridge.store import Conversations, open_store
from codexbridge.testing import Turn, render

TEXT = "Ten bytes " * 50
BRIDGE = Bridge("responses", "chat")
ANSWER = render(Turn(TEXT), "chat", stream=False)[0]


def milliseconds(function, runs=15):
    return 1000 * median(repeat(function, number=1, repeat=runs))


def measure(address, lengths=(10, 100, 1000)):
    """Yields, for each length of chain, the time to resolve it and the time to save one more turn."""
    with closing(open_store(address)) as store:
        conversations, owner = Conversations(store, ttl=600), str(uuid4())
        body = {"model": "m", "input": TEXT}
        for length in range(1, max(lengths) + 1):
            reply = BRIDGE.begin({"model": "m", "input": TEXT}).reply(200, ANSWER).body
            turn = conversations.resolve(body, owner)
            saving = milliseconds(lambda turn=turn, reply=reply: conversations.save(turn, reply), runs=3)
            body["previous_response_id"] = json.loads(reply)["id"]
            if length in lengths:
                yield length, milliseconds(lambda: conversations.resolve(body, owner)), saving


def stateless_cost():
    """The size of a 200-message request with `store: false`, and the time that `resolve` takes over it."""
    body = json.dumps({"store": False, "input": [{"role": "user", "content": TEXT}] * 200}).encode()
    conversations = Conversations()
    return len(body), milliseconds(lambda: conversations.resolve(body), runs=200)


def main(addresses=()):
    print("| Store | Turns | Resolve, ms | Save, ms |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for address in ("memory", f"sqlite:{folder}/turns.db", *addresses):
            for length, resolving, saving in measure(address):
                print(f"| {address.partition(':')[0]} | {length} | {resolving:.2f} | {saving:.2f} |")
    size, cost = stateless_cost()
    print(f"\nA {size // 1000} kB request with store: false costs {cost:.3f} ms.")


if __name__ == "__main__":
    main(sys.argv[1:])
