"""The plugins of the base bundle. Each imports only what `harness` exports, as any other plugin does."""
