"""The built-in profiles. `sources` says where each quirk was documented or reported; none was tried live."""

from collections.abc import Mapping
from types import MappingProxyType

from ..codec import Json
from ..errors import BridgeError
from .profile import THINKING_OFF, Profile, levels, named

_SAMPLING = "temperature top_p stop"
_PENALTIES = "frequency_penalty presence_penalty"
_THINKING_ON: Json = {"thinking": {"type": "enabled"}}
_ON = "auto minimal low medium high xhigh max"
_GODEX = "https://github.com/Ahoo-Wang/GodeX/tree/e4b02fa/src/providers"
_OPENAI_SDK = "https://github.com/openai/openai-python/tree/e43b4224/src/openai"
_ANTHROPIC_SDK = "https://github.com/anthropics/anthropic-sdk-python/tree/009b0353/src/anthropic"
_AI_SDK = "https://github.com/vercel/ai/tree/ed857f50f1/packages"
_DEEPSEEK_DOCS = "https://api-docs.deepseek.com/guides/thinking_mode"
_GROQ_SDK = "https://github.com/groq/groq-python/tree/9620fde/src/groq/types"
_MISTRAL_SDK = "https://github.com/mistralai/client-python/tree/05629d23/src/mistralai/client/models"
_OLLAMA = "https://github.com/ollama/ollama/blob/fb3076099/openai/openai.go"
_VLLM = "https://github.com/vllm-project/vllm/blob/002032ee2b/vllm/entrypoints/openai/chat_completion/protocol.py"


def _effort(names: str) -> dict[str, Json]:
    return levels(names, lambda level: {"reasoning_effort": level})


def _switch(on: Json, off: Json = THINKING_OFF) -> dict[str, Json]:
    """For a provider that has thinking on or off, and no levels."""
    return {"none": off, **levels(_ON, lambda _: on)}


def _adaptive(names: str) -> dict[str, Json]:
    on = {"thinking": {"type": "adaptive", "display": "summarized"}}
    return {"none": THINKING_OFF, "auto": on, **levels(names, lambda level: {**on, "output_config": {"effort": level}})}


_CHAT = Profile(name="chat")
_RESPONSES = Profile(name="responses", protocol="responses")
_MESSAGES = Profile(name="messages", protocol="messages")
_OLDER_CLAUDE = {"efforts": _MESSAGES.efforts, "fields": _MESSAGES.fields, "prefill": True}
_CLAUDE_BEFORE_4_5 = {**_OLDER_CLAUDE, "formats": ()}

_ALL = (
    _CHAT,
    _RESPONSES,
    _MESSAGES,
    Profile(
        name="openai-chat",
        base_url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        fields=named(
            f"{_SAMPLING} {_PENALTIES} seed parallel_tool_calls store metadata user safety_identifier prompt_cache_key "
            "prompt_cache_retention service_tier verbosity",
            max_tokens="max_completion_tokens",
        ),
        reasoning_field=None,
        notice_role="developer",
        call_id_pattern=".{1,40}",
        max_tools=128,
        models={
            "*-search-*": {"web_search": "openai"},
            "gpt-4*": {"efforts": {}},
            "gpt-5.[4-9]*": {"thinks_with_tools": False},
        },
        sources={
            "fields reasoning_field notice_role max_tools": _OPENAI_SDK,
            "models": "openai/openai-openapi#541, BerriAI/litellm#34569",
            "call_id_pattern": "code-yeongyu/senpi#810",
        },
    ),
    Profile(
        name="openai-responses",
        protocol="responses",
        base_url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        web_search="openai",
        compacts=True,
        models={
            "gpt-4*": {
                "efforts": {},
                "fields": {k: v for k, v in _RESPONSES.fields.items() if k != "reasoning_summary"},
            }
        },
        sources={"web_search compacts models": _OPENAI_SDK},
    ),
    Profile(
        name="chatgpt-codex",
        protocol="responses",
        base_url="https://chatgpt.com/backend-api/codex",
        key_variable="CHATGPT_ACCESS_TOKEN",
        fields=named(
            "parallel_tool_calls prompt_cache_key service_tier",
            verbosity="text.verbosity",
            reasoning_summary="reasoning.summary",
        ),
        efforts=levels("low medium high xhigh", lambda level: {"reasoning": {"effort": level}}),
        web_search="openai",
        stateful=False,
        compacts=True,
        codex_backend=True,
        sources={
            "fields": "askalf/dario#1142, Wei-Shaw/sub2api#589",
            "efforts": "router-for-me/CLIProxyAPI#4380, azerozero/grob#377",
            "web_search": "raine/claude-code-proxy#35",
            "stateful": "icebear0828/codex-proxy#84",
            "compacts": "openai/codex#22809",
            "codex_backend": "zyycn/codex-proxy-rs#172, justlovemaki/AIClient2API#520, openai/codex#26173",
        },
    ),
    Profile(
        name="anthropic",
        protocol="messages",
        base_url="https://api.anthropic.com",
        key_variable="ANTHROPIC_API_KEY",
        fields=named("max_tokens cache_control", stop="stop_sequences", user="metadata.user_id"),
        max_output_tokens=64000,
        efforts=_adaptive("low medium high xhigh max"),
        prefill=False,
        web_search="anthropic",
        counts_tokens=True,
        models={
            "claude-3-7-*": _CLAUDE_BEFORE_4_5,
            "claude-3-5-*": {**_CLAUDE_BEFORE_4_5, "efforts": {}, "max_output_tokens": 8192},
            "claude-3-*": {**_CLAUDE_BEFORE_4_5, "efforts": {}, "max_output_tokens": 4096},
            "claude-opus-4-[012]*": {**_CLAUDE_BEFORE_4_5, "max_output_tokens": 32000},
            "claude-sonnet-4-[02]*": _CLAUDE_BEFORE_4_5,
            "claude-*-4-5*": _OLDER_CLAUDE,
            "claude-*-4-6*": {"efforts": _adaptive("low medium high max"), "fields": _MESSAGES.fields},
        },
        sources={
            "fields": "BerriAI/litellm#37868",
            "max_output_tokens efforts prefill web_search counts_tokens models": _ANTHROPIC_SDK,
        },
    ),
    Profile(
        name="deepseek",
        base_url="https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        fields=named(f"max_tokens {_SAMPLING} {_PENALTIES}"),
        efforts=_switch(_THINKING_ON)
        | levels("minimal low medium high", lambda _: {**_THINKING_ON, "reasoning_effort": "high"})
        | levels("xhigh max", lambda _: {**_THINKING_ON, "reasoning_effort": "max"}),
        thinks_by_default=True,
        forces_while_thinking=False,
        reasoning_field="reasoning_content",
        requires_reasoning=True,
        prefill=False,
        images="none",
        files=False,
        tool_choices=("required", "named"),
        max_tools=128,
        formats=("json_object",),
        models={"*vision*": {"images": "all"}},
        sources={
            "fields efforts thinks_by_default reasoning_field": _DEEPSEEK_DOCS,
            "requires_reasoning": "openai/codex#24500",
            "forces_while_thinking tool_choices": "deepseek-ai/DeepSeek-V3#1376, osaurus-ai/osaurus#1940",
            "prefill": "https://api-docs.deepseek.com/guides/chat_prefix_completion",
            "images files models": "BigPizzaV3/CodexPlusPlus#1405, OpenRouterTeam/openrouter-examples#80",
            "max_tools": _GODEX,
            "formats": "llm-exe/llm-exe#662",
        },
    ),
    Profile(
        name="zhipu",
        base_url="https://api.z.ai/api/paas/v4",
        key_variable="ZAI_API_KEY",
        fields=named(f"max_tokens {_SAMPLING}", user="user_id"),
        extra_body_when={
            "streaming": {"tool_stream": True},
            "replaying": {"thinking": {"type": "enabled", "clear_thinking": False}},
        },
        max_output_tokens=131072,
        opens_with_user=True,
        efforts=_switch(_THINKING_ON),
        reasoning_field="reasoning_content",
        images="none",
        files=False,
        tool_choices=("auto",),
        max_tools=128,
        formats=("json_object",),
        web_search="zhipu",
        models={"glm-*v*": {"images": "all"}, "glm-5.3*": {"efforts": _effort("low high max")}},
        sources={
            "fields efforts reasoning_field images files max_tools formats web_search": _GODEX,
            "extra_body_when": "https://docs.rs/crate/opencrabs/0.5.1/source/src/brain/provider/glm_reasoning.rs",
            "max_output_tokens models": "https://dev.to/aihubmix/glm-53-api-guide-always-on-thinking-3-effort-levels-and-the-support-matrix-1d8e",
            "opens_with_user": "anomalyco/opencode#2557",
            "tool_choices": "vectorize-io/hindsight#4246",
        },
    ),
    Profile(
        name="minimax",
        base_url="https://api.minimax.io/v1",
        key_variable="MINIMAX_API_KEY",
        fields=named("temperature top_p", max_tokens="max_completion_tokens"),
        extra_body={"reasoning_split": True},
        efforts=_switch({"thinking": {"type": "adaptive"}}),
        files=False,
        formats=("json_object",),
        models={"minimax-m[12]*": {"efforts": {}, "images": "none"}},
        sources={
            "fields models": "https://promptfoo.dev/docs/providers/minimax",
            "extra_body": "imateusdev/loom-router#33",
            "efforts": "CherryHQ/cherry-studio#16431",
            "files formats": _GODEX,
        },
    ),
    Profile(
        name="xiaomi",
        base_url="https://api.xiaomimimo.com/v1",
        key_variable="MIMO_API_KEY",
        fields=named(_SAMPLING, max_tokens="max_completion_tokens"),
        efforts=_switch(_THINKING_ON),
        reasoning_field="reasoning_content",
        requires_reasoning=True,
        images="none",
        files=False,
        tool_choices=("auto",),
        formats=("json_object",),
        web_search="xiaomi",
        sources={
            "fields images files tool_choices formats web_search": _GODEX,
            "efforts": "volcengine/OpenViking#2477, NousResearch/hermes-agent#17314",
            "reasoning_field requires_reasoning": "VicBilibily/GCMP#171, decolua/9router#1210",
        },
    ),
    Profile(
        name="moonshot",
        base_url="https://api.moonshot.ai/v1",
        key_variable="MOONSHOT_API_KEY",
        fields=named("max_tokens stop"),
        efforts=_switch(_THINKING_ON),
        thinks_by_default=True,
        forces_while_thinking=False,
        reasoning_field="reasoning_content",
        requires_reasoning=True,
        images="inline",
        files=False,
        bare_refs=True,
        models={"kimi-k3*": {"efforts": {}, "tool_choices": ("auto", "none")}},
        sources={
            "fields": "anomalyco/opencode#10811",
            "efforts": "https://platform.kimi.ai/docs/api/models-overview",
            "thinks_by_default forces_while_thinking": "can1357/oh-my-pi#1077",
            "reasoning_field requires_reasoning": "MoonshotAI/kimi-agent-sdk#169",
            "images files models": _AI_SDK,
            "bare_refs": "lidge-jun/opencodex#2673",
        },
    ),
    Profile(
        name="qwen",
        base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        fields=named(f"max_tokens {_SAMPLING} top_k seed presence_penalty parallel_tool_calls"),
        efforts=_switch({"enable_thinking": True}, {"enable_thinking": False}),
        thinks_by_default=True,
        forces_while_thinking=False,
        files=False,
        sources={
            "fields files": "https://docs.qwencloud.com/api-reference/chat/openai-chat",
            "efforts thinks_by_default": "https://www.alibabacloud.com/help/en/model-studio/deep-thinking",
            "forces_while_thinking": "cloudwego/eino#994",
        },
    ),
    Profile(
        name="gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        fields=named(f"max_tokens {_SAMPLING}"),
        efforts=_effort("none low medium high"),
        reasoning_field=None,
        sources={
            "fields reasoning_field": "liliMozi/openhanako#394",
            "efforts": "https://ai.google.dev/gemini-api/docs/openai",
        },
    ),
    Profile(
        name="openrouter",
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        fields={**_CHAT.fields, **named("top_k user verbosity provider models transforms plugins")},
        efforts={"auto": {"reasoning": {"enabled": True}}}
        | levels("none minimal low medium high xhigh", lambda level: {"reasoning": {"effort": level}}),
        reasoning_field="reasoning",
        cache_control=True,
        sources={
            "fields cache_control": "https://openrouter.ai/docs/api-reference/overview",
            "efforts reasoning_field": "OpenRouterTeam/openrouter-examples#53",
        },
    ),
    Profile(
        name="groq",
        base_url="https://api.groq.com/openai/v1",
        key_variable="GROQ_API_KEY",
        fields=named(f"{_SAMPLING} seed parallel_tool_calls user", max_tokens="max_completion_tokens"),
        efforts={},
        reasoning_field=None,
        files=False,
        max_tools=128,
        formats=("json_object",),
        models={
            "*gpt-oss*": {
                "efforts": _effort("low medium high"),
                "reasoning_field": "reasoning",
                "formats": _CHAT.formats,
            },
            "*qwen3*": {"efforts": _switch({"reasoning_effort": "default"}, {"reasoning_effort": "none"})},
        },
        sources={
            "fields files formats models": _GROQ_SDK,
            "efforts": "iamsrikanthnani/pluely#242",
            "reasoning_field": "janhq/jan#8136, karthink/gptel#774",
            "max_tools": "duolahypercho/codex-router#449",
        },
    ),
    Profile(
        name="mistral",
        base_url="https://api.mistral.ai/v1",
        key_variable="MISTRAL_API_KEY",
        fields=named(f"max_tokens {_SAMPLING} {_PENALTIES} parallel_tool_calls", seed="random_seed"),
        extra_body_when={"streaming": {"stream_options": None}},
        efforts=_effort("none minimal low medium high xhigh"),
        reasoning_field="content",
        alternates=True,
        prefill=False,
        call_id_pattern=r"[A-Za-z0-9]{9}",
        files=False,
        tool_choices=("auto", "none", "required"),
        sources={
            "fields extra_body_when efforts prefill files tool_choices": _MISTRAL_SDK,
            "reasoning_field": "HKUDS/nanobot#2494",
            "alternates": "datapizza-labs/datapizza-ai#98",
            "call_id_pattern": "nearai/ironclaw#1241",
        },
    ),
    Profile(
        name="xai",
        base_url="https://api.x.ai/v1",
        key_variable="XAI_API_KEY",
        fields=named("temperature top_p seed parallel_tool_calls user", max_tokens="max_completion_tokens"),
        efforts={},
        files=False,
        models={
            "grok-4.5*": {"efforts": _effort("low medium high")},
            "grok-4.[6-9]*": {"efforts": _effort("low medium high xhigh")},
        },
        sources={
            "fields": "langchain-ai/langchain#38335, can1357/oh-my-pi#7454",
            "efforts models": "NousResearch/hermes-agent#23435, mnfst/modelparams.dev#330",
            "files": _AI_SDK,
        },
    ),
    Profile(
        name="vllm",
        base_url="http://localhost:8000/v1",
        key_variable="VLLM_API_KEY",
        fields={**_CHAT.fields, **named("top_k chat_template_kwargs", max_tokens="max_completion_tokens")},
        reasoning_field="reasoning",
        files=False,
        sources={"fields files": _VLLM, "reasoning_field": "vllm-project/router#115"},
    ),
    Profile(
        name="ollama",
        base_url="http://localhost:11434/v1",
        key_variable="OLLAMA_API_KEY",
        fields=named(f"max_tokens {_SAMPLING} {_PENALTIES} seed"),
        reasoning_field="reasoning",
        images="inline",
        files=False,
        tool_choices=(),
        sources={"fields reasoning_field images files tool_choices": _OLLAMA},
    ),
    Profile(
        name="llama.cpp",
        base_url="http://127.0.0.1:8080/v1",
        key_variable="LLAMA_API_KEY",
        fields={**_CHAT.fields, **named("top_k chat_template_kwargs")},
        efforts=_switch(
            {"chat_template_kwargs": {"enable_thinking": True}}, {"chat_template_kwargs": {"enable_thinking": False}}
        ),
        files=False,
        tool_choices=("auto", "none", "required"),
        sources={
            "fields efforts files": "https://github.com/ggml-org/llama.cpp/blob/master/tools/server/README.md",
            "tool_choices": "ggml-org/llama.cpp#26535",
        },
    ),
)
PROFILES: Mapping[str, Profile] = MappingProxyType({profile.name: profile for profile in _ALL})
"""The built-in profiles by name."""
_OTHER_NAMES = {
    "glm": "zhipu",
    "zai": "zhipu",
    "kimi": "moonshot",
    "mimo": "xiaomi",
    "claude": "anthropic",
    "grok": "xai",
}


def get_profile(name: str) -> Profile:
    """The built-in profile of that name, in any letter case. An unknown name raises `BridgeError` with the nearest."""
    if profile := PROFILES.get(name) or PROFILES.get(name.strip().lower()):
        return profile
    from difflib import get_close_matches

    wanted = name.strip().lower()
    close = [known for known in PROFILES if wanted in known] or get_close_matches(
        wanted, [*PROFILES, *_OTHER_NAMES], 3, 0.5
    )
    nearest = dict.fromkeys(_OTHER_NAMES.get(each, each) for each in close)
    advice = f"Did you mean {' or '.join(nearest)}?" if nearest else f"The names are {', '.join(PROFILES)}."
    raise BridgeError(f"No provider is named {name!r}. {advice}", code="bridge.profile.unknown")
