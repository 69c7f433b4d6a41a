"""Fits a neutral request to a provider: the passes in their order, and the pass over the history's content."""

from ..diagnostics import Diagnostics
from ..errors import RequestError
from ..profile import Profile, takes_native
from ..support.validation import checked
from .compaction import ask_for_summary
from .context import Context
from .contract import plan_format
from .envelope import Opener, is_envelope
from .history import HistoryRepair, with_user_messages_joined
from .identity import ToolIdentityMap
from .media import fit_part
from .model import Call, Message, Native, Reasoning, Request, Result, Text, Turn
from .options import CommonOptions, kept_cache_mark
from .prompted_tools import prompt_tools
from .rules import Rules
from .tools import plan_tools


def adapt(request: Request, context: Context, client: Rules, upstream: Rules) -> None:
    """Change `request` in place until the upstream's writer can spell all of it, and note what the reply will need."""
    profile, log = context.profile, context.log
    if request.options:
        checked(request.options, CommonOptions)
    if context.draws:
        request.model = profile.image_host_model
    if request.compact:
        ask_for_summary(request)
    forbids_calls = request.tool_choice is not None and request.tool_choice.mode == "none"
    context.tools = plan_tools(request, context, client, upstream)
    _fit_items(request, context, context.tools, upstream)
    repair = HistoryRepair(request, profile.accepts_call_id, context.limits.depth, log)
    repair.run()
    _give_the_model_a_turn(request, profile, client, log)
    if request.format:
        context.check_answer = plan_format(request, request.format, context, client.schemas, upstream.schemas)
    context.compact, context.searches = request.compact, request.web_search is not None
    context.schemas = {tool.name: tool.parameters or {} for tool in request.tools}
    context.used_call_ids = repair.used_ids
    context.may_call = bool(request.tools) and not forbids_calls
    context.after_tool_result = type(last := request.history[-1]) is Turn and bool(last.calls)
    if "stop" in request.options and "stop" not in profile.fields:
        stop = request.options["stop"]
        context.stop = [stop] if isinstance(stop, str) else stop
    if profile.tools == "prompted":
        prompt_tools(request, context)
    if profile.joins_user_messages:
        request.history = with_user_messages_joined(request.history)


def _fit_items(request: Request, context: Context, tools: ToolIdentityMap, rules: Rules) -> None:
    profile, log = context.profile, context.log
    foreign = False
    names: dict[tuple[str, str, str | None], str] = {}
    for item in request.items:
        if type(item) is Message or type(item) is Result:
            for part in item.parts:
                if type(part) is not Text or part.cache:
                    item.parts = [fit_part(part, item, request, context, rules) for part in item.parts]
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
                item.state = Opener(profile.issuer, context.limits, log).open(item.sealed, request.path(item.at))
                item.sealed = None
        elif type(item) is Native and not takes_native(profile, request.protocol):
            log.dropped("item.unsupported", request.path(item.at), f"{profile.name} has no {item.value.get('type')}")
            foreign = True
    if foreign:
        request.items = [item for item in request.items if type(item) is not Native]


def _give_the_model_a_turn(request: Request, profile: Profile, client: Rules, log: Diagnostics) -> None:
    history = request.history
    if not history:
        raise RequestError("there is nothing to answer.", path=request.items_path)
    first = history[0]
    start = 1 if type(first) is Message and first.role == "system" else 0
    spoken = next(filter(_has_words, history[start:]), None)
    if spoken is None or (profile.opens_with_user and type(spoken) is Turn):
        log.repaired("history.no_prompt", request.items_path, "a user message was added to open the conversation")
        history.insert(start, Message("user", [Text("Begin.")]))
    # Codex's retries can end on the model's own words, which some providers refuse.
    if type(last := history[-1]) is Turn and not last.calls and not profile.prefill and _has_words(last):
        report = log.degraded if client.has_prefill else log.repaired
        report("history.no_prompt", request.items_path, "a user message was added for the model to answer")
        history.append(Message("user", [Text("Continue.")]))


def _has_words(entry: Message | Turn) -> bool:
    return isinstance(entry, Message) or any(type(item) is not Reasoning for item in entry.items)
