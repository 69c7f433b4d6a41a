"""Fits a neutral request to a provider: the passes in their order, and the pass over the history's content."""

from msgspec import Struct

from ..diagnostics import Diagnostics
from ..errors import RequestError
from ..limits import Limits
from ..providers.profile import Profile, takes_native
from ..stream.ending import TerminalHook
from .compaction import ask_for_summary, check_summary
from .contract import plan_format
from .envelope import Opener, is_envelope
from .history import HistoryRepair
from .identity import ToolIdentityMap
from .media import fit_part
from .model import Call, Message, Native, Reasoning, Request, Result, Text, Turn
from .options import kept_cache_mark
from .tools import plan_tools


class Plan(Struct):
    """What the reply's translation needs to know about the request's."""

    tools: ToolIdentityMap
    used_call_ids: set[str] = set()
    check: TerminalHook | None = None
    need_arguments: set[str] = set()


def adapt(request: Request, profile: Profile, limits: Limits, log: Diagnostics) -> Plan:
    """Change `request` in place, until the profile's writer can spell all of it."""
    if request.compact:
        ask_for_summary(request)
    tools = plan_tools(request, profile, log)
    _fit_items(request, profile, tools, limits, log)
    repair = HistoryRepair(request, profile.accepts_call_id, limits.depth, log)
    repair.run()
    _give_the_model_a_turn(request, profile, log)
    check = plan_format(request, request.format, profile, log) if request.format else None
    need_arguments = {tool.name for tool in request.tools if tool.parameters and tool.parameters.get("required")}
    return Plan(tools, repair.used_ids, check_summary if request.compact else check, need_arguments)


def _fit_items(request: Request, profile: Profile, tools: ToolIdentityMap, limits: Limits, log: Diagnostics) -> None:
    foreign = False
    names: dict[tuple[str, str, str | None], str] = {}
    for item in request.items:
        if type(item) is Message or type(item) is Result:
            for part in item.parts:
                if type(part) is not Text or part.cache:
                    item.parts = [fit_part(part, item, request, profile, log) for part in item.parts]
                    break
            if type(item) is Result and item.cache:
                item.cache = kept_cache_mark(item.cache, profile, log)
        elif type(item) is Call:
            called = item.name, item.kind, item.namespace
            item.name = names.get(called) or names.setdefault(called, tools.provider_name(*called))
            if item.cache:
                item.cache = kept_cache_mark(item.cache, profile, log)
        elif type(item) is Reasoning:
            if item.sealed and (is_envelope(item.sealed) or request.protocol != profile.protocol):
                item.state = Opener(profile.issuer, limits, log).open(item.sealed, request.path(item.at))
                item.sealed = None
        elif type(item) is Native and not takes_native(profile, request.protocol):
            log.dropped("item.unsupported", request.path(item.at), f"{profile.name} has no {item.value.get('type')}")
            foreign = True
    if foreign:
        request.items = [item for item in request.items if type(item) is not Native]


def _give_the_model_a_turn(request: Request, profile: Profile, log: Diagnostics) -> None:
    history = request.history
    if not history:
        raise RequestError("there is nothing to answer.", path=request.items_path)
    start = int(type(first := history[0]) is Message and first.role == "system")
    spoken = next(filter(_has_words, history[start:]), None)
    if spoken is None or (profile.opens_with_user and type(spoken) is Turn):
        log.repaired("history.no_prompt", request.items_path, "a user message was added to open the conversation")
        history.insert(start, Message("user", [Text("Begin.")]))
    # Codex's retries can end on the model's own words, which some providers refuse.
    if type(last := history[-1]) is Turn and not last.calls and not profile.prefill and _has_words(last):
        report = log.repaired if request.protocol == "responses" else log.degraded  # Responses has no prefill to lose
        report("history.no_prompt", request.items_path, "a user message was added for the model to answer")
        history.append(Message("user", [Text("Continue.")]))


def _has_words(entry: Message | Turn) -> bool:
    return isinstance(entry, Message) or any(type(item) is not Reasoning for item in entry.items)
