"""Counts since the row was mounted, in Prometheus's text format."""

from collections import defaultdict

from harness_antigravity.agy.call import Outcome

_SERIES = {
    "agy_invocations_total": ("counter", "Prompts handed to agy, background jobs included."),
    "agy_model_calls_total": ("counter", "Turns that this server's prompts took."),
    "agy_warm_hits_total": ("counter", "Prompts that found agy already started."),
    "agy_errors_total": ("counter", "Prompts that failed, by code."),
    "agy_tokens_total": ("counter", "Tokens, by kind."),
    "agy_tool_calls_total": ("counter", "Calls of each tool, by outcome."),
    "agy_tool_duration_seconds": ("histogram", "How long each tool took."),
}
_BUCKETS = ("0.01", "0.1", "1", "5", "15", "60", "300", "+Inf")


class Metrics:
    """The counters and histograms of one server."""

    def __init__(self) -> None:
        #: How many prompts have failed.
        self.errors = 0
        self._samples: dict[str, dict[str, float]] = {series: defaultdict(float) for series in _SERIES}
        for series in ("agy_invocations_total", "agy_model_calls_total", "agy_warm_hits_total"):
            self.add(series, 0)

    def add(self, series: str, amount: float = 1, suffix: str = "", **labels: str) -> None:
        """Add to a sample. Labels are our own words, never a user's, so they need no escaping."""
        listed = ",".join(f'{name}="{value}"' for name, value in labels.items())
        self._samples[series][f"{suffix}{{{listed}}}" if labels else suffix] += amount

    def record_outcome(self, outcome: Outcome) -> None:
        self.add("agy_invocations_total")
        self.add("agy_model_calls_total", outcome.model_calls)
        self.add("agy_warm_hits_total", outcome.warm)
        if outcome.error:
            self.errors += 1
            self.add("agy_errors_total", code=outcome.error.code)
        for kind in ("input", "output", "reasoning", "cache_read"):
            self.add("agy_tokens_total", getattr(outcome.usage, f"{kind}_tokens"), kind=kind)

    def record_call(self, tool: str, outcome: str, seconds: float) -> None:
        self.add("agy_tool_calls_total", tool=tool, outcome=outcome)
        for bucket in _BUCKETS:
            self.add("agy_tool_duration_seconds", seconds <= float(bucket), "_bucket", tool=tool, le=bucket)
        self.add("agy_tool_duration_seconds", seconds, "_sum", tool=tool)
        self.add("agy_tool_duration_seconds", 1, "_count", tool=tool)

    def text(self) -> str:
        lines = []
        for series, (kind, meaning) in _SERIES.items():
            lines += [f"# HELP {series} {meaning}", f"# TYPE {series} {kind}"]
            lines += [f"{series}{rest} {value:.15g}" for rest, value in self._samples[series].items()]
        return "\n".join(lines) + "\n"
