"""Hosted providers that speak a dialect of Chat Completions."""

from ..profile import Profile, levels, named
from ..support.codec import Json
from ._shared import CHAT, LITELLM_MODELS, MISTRAL_CALL_ID, PENALTIES, PYDANTIC_AI, SAMPLING, each, effort, switch

_THINKING_ON: Json = {"thinking": {"type": "enabled"}}
_GODEX = "https://github.com/Ahoo-Wang/GodeX/tree/e4b02fa/src/providers"
_AI_SDK = "https://github.com/vercel/ai/tree/ed857f50f1/packages"
_DEEPSEEK_DOCS = "https://api-docs.deepseek.com/guides/thinking_mode"
_GEMINI_DOCS = "https://ai.google.dev/gemini-api/docs/openai"
_GROQ_SDK = "https://github.com/groq/groq-python/tree/9620fde/src/groq/types"
_MISTRAL_SDK = "https://github.com/mistralai/client-python/tree/05629d23/src/mistralai/client/models"

HOSTED = (
    Profile(
        name="deepseek",
        base_url="https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        fields=named(f"max_tokens {SAMPLING} {PENALTIES}"),
        efforts=switch(_THINKING_ON)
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
        fields=named(f"max_tokens {SAMPLING}", user="user_id"),
        extra_body_when={
            "streaming": {"tool_stream": True},
            "replaying": {"thinking": {"type": "enabled", "clear_thinking": False}},
        },
        max_output_tokens=131072,
        opens_with_user=True,
        efforts=switch(_THINKING_ON),
        reasoning_field="reasoning_content",
        images="none",
        files=False,
        tool_choices=("auto",),
        max_tools=128,
        formats=("json_object",),
        web_search="zhipu",
        models={"glm-*v*": {"images": "all"}, "glm-5.3*": {"efforts": effort("low high max")}},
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
        efforts=switch({"thinking": {"type": "adaptive"}}),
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
        fields=named(SAMPLING, max_tokens="max_completion_tokens"),
        efforts=switch(_THINKING_ON),
        reasoning_field="reasoning_content",
        requires_reasoning=True,
        images="none",
        files=False,
        tool_choices=("auto",),
        formats=("json_object",),
        web_search="xiaomi",
        models=each("mimo-v2.5 mimo-v2.6* *omni*", images="all"),
        sources={
            "fields files tool_choices formats web_search": _GODEX,
            "images models": f"anomalyco/models.dev#1732, {LITELLM_MODELS}",
            "efforts": "volcengine/OpenViking#2477, NousResearch/hermes-agent#17314",
            "reasoning_field requires_reasoning": "VicBilibily/GCMP#171, decolua/9router#1210",
        },
    ),
    Profile(
        name="moonshot",
        base_url="https://api.moonshot.ai/v1",
        key_variable="MOONSHOT_API_KEY",
        fields=named("max_tokens stop"),
        efforts=switch(_THINKING_ON),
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
        fields=named(f"max_tokens {SAMPLING} top_k seed presence_penalty parallel_tool_calls"),
        efforts=switch({"enable_thinking": True}, {"enable_thinking": False}),
        thinks_by_default=True,
        forces_while_thinking=False,
        files=False,
        models={
            **each("qwen-max* qwq*", max_output_tokens=8192),
            **each("qwen-turbo* qwen-coder* qwen3-30b-a3b", max_output_tokens=16384),
            **each("qwen-plus* qwen-flash* qwen3-max* qwen3-vl*", max_output_tokens=32768),
            **each("qwen3-* qwen3.[56]* qwen3.7-max*", max_output_tokens=65536),
        },
        sources={
            "fields files": "https://docs.qwencloud.com/api-reference/chat/openai-chat",
            "efforts": "https://www.alibabacloud.com/help/en/model-studio/deep-thinking",
            "thinks_by_default": "langgenius/dify-official-plugins#2628",
            "forces_while_thinking": "cloudwego/eino#994",
            "models": f"anomalyco/opencode#16971, Kilo-Org/kilocode#5871, {LITELLM_MODELS}",
        },
    ),
    Profile(
        name="gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        fields=named(f"max_tokens {SAMPLING}"),
        efforts=effort("low medium high"),
        reasoning_field=None,  # it refuses unknown fields, and names none for reasoning
        text_calls=False,
        formats_with_tools=False,
        models={
            "*gemini-2.5-flash*": {"efforts": effort("none low medium high")},
            "*gemini-2*": {},  # signatures are needed from Gemini 3 on
            "*gemini-*": {"unsigned_call": {"google": {"thought_signature": "skip_thought_signature_validator"}}},
        },
        sources={
            "fields reasoning_field": "liliMozi/openhanako#394",
            "efforts": _GEMINI_DOCS,
            "models": f"{_GEMINI_DOCS}, earendil-works/pi#1829, jeremychone/rust-genai#115",
            "formats_with_tools": "openai/openai-agents-python#656, vercel/ai#16540",
        },
    ),
    Profile(
        name="openrouter",
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        fields={**CHAT.fields, **named("top_k user verbosity provider models transforms plugins")},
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
        fields=named(f"{SAMPLING} seed parallel_tool_calls user", max_tokens="max_completion_tokens"),
        efforts={},
        reasoning_field=None,
        files=False,
        max_tools=128,
        formats=("json_object",),
        formats_with_tools=False,
        models={
            "*gpt-oss*": {
                "efforts": effort("low medium high"),
                "reasoning_field": "reasoning",
                "formats": CHAT.formats,
                "max_output_tokens": 65536,
            },
            "*qwen3*": {
                "efforts": switch({"reasoning_effort": "default"}, {"reasoning_effort": "none"}),
                "max_output_tokens": 16384,
            },
        },
        sources={
            "fields files formats": _GROQ_SDK,
            "models": f"{_GROQ_SDK}, {LITELLM_MODELS}",
            "formats_with_tools": "agno-agi/agno#1065, vercel/ai#16540",
            "efforts": "iamsrikanthnani/pluely#242",
            "reasoning_field": "janhq/jan#8136, karthink/gptel#774",
            "max_tools": "duolahypercho/codex-router#449",
        },
    ),
    Profile(
        name="mistral",
        base_url="https://api.mistral.ai/v1",
        key_variable="MISTRAL_API_KEY",
        fields=named(f"max_tokens {SAMPLING} {PENALTIES} parallel_tool_calls", seed="random_seed"),
        extra_body_when={"streaming": {"stream_options": None}},
        efforts={},
        reasoning_field=None,
        alternates=True,
        prefill=False,
        call_id_pattern=MISTRAL_CALL_ID,
        files=False,
        tool_choices=("auto", "none", "required"),
        models={
            **each(
                "mistral-small-latest mistral-small-2[6-9]* magistral-*-latest mistral-vibe-cli-* "
                "mistral-medium mistral-medium-latest mistral-medium-2[6-9]* mistral-medium-3*",
                efforts=effort("none high"),
                reasoning_field="content",
            ),
            **each(
                "mistral-large-latest mistral-large-4*", efforts=effort("low medium high"), reasoning_field="content"
            ),
            "codestral*": {"images": "none"},
        },
        sources={
            "fields extra_body_when prefill files tool_choices": _MISTRAL_SDK,
            "efforts reasoning_field": "NousResearch/hermes-agent#11243, tontinton/maki#396",
            "models": f"{PYDANTIC_AI}/providers/mistral.py, {LITELLM_MODELS}, vercel/ai#17930",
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
            "grok-4.5*": {"efforts": effort("low medium high")},
            "grok-4.[6-9]*": {"efforts": effort("low medium high xhigh")},
        },
        sources={
            "fields": "langchain-ai/langchain#38335, can1357/oh-my-pi#7454",
            "efforts models": "NousResearch/hermes-agent#23435, mnfst/modelparams.dev#330",
            "files": _AI_SDK,
        },
    ),
)
