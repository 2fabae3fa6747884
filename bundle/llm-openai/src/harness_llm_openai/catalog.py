"""A server's list of models as the host's. No I/O."""

from collections.abc import Mapping
from typing import Any

from harness import Model

#: The protocol has no field for the window. These are vLLM's, OpenRouter's, Groq's and Mistral's.
_WINDOWS = ("max_model_len", "context_length", "context_window", "max_context_length")


def read_models(body: Any) -> list[Model]:
    if isinstance(body, list):  # Together
        return [_model(entry, {}) for entry in body]
    # llama.cpp says what a model reads in a second list. Ollama with no model gives null.
    capabilities = {entry.get("model"): entry.get("capabilities") for entry in body.get("models") or ()}
    return [_model(entry, capabilities) for entry in body["data"] or ()]


def _model(entry: Any, capabilities: Mapping[str, Any]) -> Model:
    if isinstance(entry, str):
        return Model(entry, entry)
    name = str(entry["id"])
    windows = [(entry.get("meta") or {}).get("n_ctx"), *map(entry.get, _WINDOWS)]
    window = next((size for size in windows if isinstance(size, int) and size > 0), None)
    return Model(name, name, window, inputs=_inputs(entry, capabilities.get(name)))


def _inputs(entry: Mapping[str, Any], capabilities: object) -> tuple[str, ...]:
    match entry:
        case {"architecture": {"input_modalities": list(kinds)}}:  # OpenRouter
            return tuple(kind for kind in ("text", "image", "file") if kind in kinds)
        case {"capabilities": {"vision": False}}:  # Mistral
            return ("text",)
    if isinstance(capabilities, list):
        return ("text", "image") if "multimodal" in capabilities else ("text",)
    return ()
