"""Recent responses, kept in memory for the clients that refer to them in place of sending a history."""

import json
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

from harness import HttpError, JsonObject

_GONE = (
    "is not stored. The gateway keeps responses in memory, up to gateway-openai-responses.maxStoredBytes, "
    "and none that was made with `store: false`. Send the whole history."
)


def item_id(prefix: str, response_id: str, index: int) -> str:
    """The id of an output item. It holds its response's id, so that the store can find the item."""
    return f"{prefix}_{response_id.removeprefix('resp_')}_{index}"


class _Record(NamedTuple):
    """One turn, as JSON text: that is compact, and its size is known."""

    input: str
    output: str
    #: The response without its output.
    heading: str
    previous_id: str | None

    @property
    def size(self) -> int:
        return len(self.input) + len(self.output) + len(self.heading)


class ResponseStore:
    """Holds each turn once, and drops the one that was used longest ago when it is full."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._records: OrderedDict[str, _Record] = OrderedDict()

    def input_of(self, body: JsonObject) -> list[JsonObject]:
        """The request's own items, with each reference replaced by the item that it names."""
        text = body.values.get("input")
        if isinstance(text, str):
            return [JsonObject({"role": "user", "content": text}, "input")]
        return [self._referred(item) if _is_reference(item) else item for item in body.children("input")]

    def history_of(self, body: JsonObject) -> list[JsonObject]:
        """The items of all the turns up to `previous_response_id`."""
        turns: list[_Record] = []
        response_id = body.get("previous_response_id", str)
        while response_id:
            if not (record := self._use(response_id)):
                raise body.error(
                    "previous_response_id", f"or a turn before it {_GONE}", "previous_response_not_found"
                )
            turns.append(record)
            response_id = record.previous_id
        texts = (text for record in reversed(turns) for text in (record.input, record.output))
        return [JsonObject(item, "previous_response_id") for text in texts for item in json.loads(text)]

    def save(self, items: Sequence[JsonObject], response: dict[str, Any]) -> None:
        texts = map(
            json.dumps, ([item.values for item in items], response["output"], response | {"output": []})
        )
        record = _Record(next(texts), next(texts), next(texts), response["previous_response_id"])
        if record.size > self._max_bytes:
            return
        self._records[response["id"]] = record
        self._bytes += record.size
        while self._bytes > self._max_bytes:
            self._bytes -= self._records.popitem(last=False)[1].size

    def response(self, response_id: str) -> dict[str, Any]:
        record = self._found(response_id)
        return {**json.loads(record.heading), "output": json.loads(record.output)}

    def delete(self, response_id: str) -> dict[str, Any]:
        self._bytes -= self._found(response_id).size
        del self._records[response_id]
        return {"id": response_id, "object": "response", "deleted": True}

    def _found(self, response_id: str) -> _Record:
        if record := self._use(response_id):
            return record
        raise HttpError(404, "not_found", f"The response {_GONE}")

    def _use(self, response_id: str) -> _Record | None:
        if response_id in self._records:
            self._records.move_to_end(response_id)
        return self._records.get(response_id)

    def _referred(self, reference: JsonObject) -> JsonObject:
        wanted = reference.need("id", str)
        record = self._use("resp_" + wanted.partition("_")[2].rpartition("_")[0])
        for item in json.loads(record.output) if record else ():
            if item["id"] == wanted:
                return JsonObject(item, "input")
        raise reference.error("id", f"names an item that {_GONE}", "not_found")


def _is_reference(item: JsonObject) -> bool:
    kind = item.values.get("type")
    return kind == "item_reference" or (kind is None and "id" in item.values and "role" not in item.values)
