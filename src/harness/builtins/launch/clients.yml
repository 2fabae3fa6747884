# The clients that `harness launch` knows. The setting `clients` has the same form, and adds to these.

claude:
  command: claude
  install: npm install -g @anthropic-ai/claude-code
  args:
    - --settings
    # Web search and auto mode both need Anthropic's servers. The user's own `env` setting would beat the
    # window in our environment, so it stands here.
    - >-
      {"permissions": {"deny": ["WebSearch"], "disableAutoMode": "disable"},
      "env": {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "{window}", "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "{window}"}}
  env:
    ANTHROPIC_BASE_URL: "{url}"
    ANTHROPIC_AUTH_TOKEN: "{key}"
    # Without this, `env` in the user's settings would beat our address and key.
    CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST: "1"
    ANTHROPIC_MODEL: "{model}"
    ANTHROPIC_DEFAULT_SONNET_MODEL: "{model}"
    ANTHROPIC_DEFAULT_OPUS_MODEL: "{model}"
    ANTHROPIC_DEFAULT_FABLE_MODEL: "{model}"
    ANTHROPIC_DEFAULT_HAIKU_MODEL: "{small}"
    CLAUDE_CODE_MAX_CONTEXT_TOKENS: "{window}"
    CLAUDE_CODE_AUTO_COMPACT_WINDOW: "{window}"
    # These two keep the tools and the system prompt the same from call to call.
    CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1"
    CLAUDE_CODE_ATTRIBUTION_HEADER: "0"
    CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK: "1"
    CLAUDE_STREAM_IDLE_TIMEOUT_MS: "1800000"
    API_TIMEOUT_MS: "1800000"
  unset:
    - ANTHROPIC_API_KEY
    - ANTHROPIC_SMALL_FAST_MODEL
    - CLAUDE_CODE_SUBAGENT_MODEL
    - CLAUDE_CODE_USE_BEDROCK
    - CLAUDE_CODE_USE_VERTEX
    - CLAUDE_CODE_USE_FOUNDRY

codex:
  command: codex
  install: npm install -g @openai/codex
  args:
    - --config=model={model:json}
    - --config=model_provider="harness"
    - --config=model_providers.harness={name="harness",base_url="{url}/v1",env_key="HARNESS_API_KEY",wire_api="responses"}
    - --config=model_context_window={window}
    - --config=web_search="disabled"
  env:
    HARNESS_API_KEY: "{key}"

opencode:
  command: opencode
  install: npm install -g opencode-ai
  env:
    HARNESS_API_KEY: "{key}"
  jsonEnv:
    OPENCODE_CONFIG_CONTENT:
      model: harness/{model}
      small_model: harness/{small}
      provider:
        harness:
          npm: "@ai-sdk/openai-compatible"
          options: {baseURL: "{url}/v1", apiKey: "{env:HARNESS_API_KEY}"}
          models:
            "{small}": {}
            "{model}":
              limit: {context: "{window}", output: "{output}"}
              attachment: true
              modalities: {input: [text, image, pdf], output: [text]}

pi:
  command: pi
  install: npm install -g @mariozechner/pi-coding-agent
  args: [--extension, "{folder}/harness.js", --provider, harness, --model, "{model}"]
  env:
    HARNESS_API_KEY: "{key}"
  files:
    harness.js: |
      export default pi => pi.registerProvider("harness", {
        baseUrl: "{url}/v1",
        apiKey: "HARNESS_API_KEY",
        api: "openai-completions",
        models: [{
          id: {model:json}, name: {model:json}, reasoning: false, input: ["text", "image"],
          contextWindow: {window}, maxTokens: {output},
          cost: {input: 0, output: 0, cacheRead: 0, cacheWrite: 0},
        }],
      })
