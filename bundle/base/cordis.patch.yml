# Middleware and resolvers run in row order.
- insert:
    - id: call-log
      name: harness-call-log
    - id: aliases
      name: harness-aliases
    - id: spent-quota
      name: harness-spent-quota
    - id: default-model
      name: harness-default-model
    - id: terminal-commands
      name: harness-terminal
    - id: client-launcher
      name: harness-launch
    - id: mcp-server
      name: harness-mcp
    - id: gateway
      name: harness-gateway
    - id: gateway-openai-chat
      name: harness-openai-chat
    - id: gateway-openai-responses
      name: harness-openai-responses
    - id: gateway-anthropic
      name: harness-anthropic
    - id: dsh-link
      name: harness-dsh
