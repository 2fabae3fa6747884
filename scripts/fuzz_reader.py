"""Throws damaged patch files at the reader, and at all that runs on what it accepts.

    python scripts/fuzz_reader.py [--seconds 600] [--seed 0] [SAMPLE ...]

Every input must give located problems, or rows whose dump reads back the same. The first one that raises,
crashes the interpreter or takes ten seconds ends the run, and is left in the file that is printed first.
"""

import argparse
import faulthandler
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from harness.config.check import all_problems
from harness.config.composed_config import ComposedConfig, LayerContent, SchemaFile
from harness.config.document import EditRefused, PatchDocument
from harness.config.quoting import Quoter
from harness.config.read import read_value
from harness.config.render import dump_yaml
from harness.config.repair import repair_syntax
from harness.config.report import check_text
from harness.config.values import Layer, Scope, same
from harness.profiles.stack import HarnessHome

SCHEMA = Path(__file__).parents[1] / "schema" / "dsh-llm-antigravity.json"
SAMPLES = [
    """\
# 注释
- insert:
    - id: a
      name: p
      config: &shared
        textOnly: false  # why
        args: [--x, 'y', "z\\n"]
        contextWindows: {m-1.5: 0x10}
        proxy: http://me:word@h
    - id: g
      group: true
      config:
        - {id: c, name: p, disabled: !!js 'a ? b : c'}
- id: g
  insert:
  - id: d
    config:
      text: |+
        one

      folded: >-
        two
        three
      ? [k]
      : *shared
- id: c
  name: p
  config: *shared
- id: a
  merge: {proxy: null, contextWindows: {k: !!js process.env.N ?? 1}}
""",
    '[{"insert": [{"id": 1, "name": "p", "config": {"model": "\\ud83d\\ude00", "timeoutMs": 1e3}}]}]',
    "%YAML 1.2\n---\n- insert: [{id: x, name: cordis:group, config: [!!str 1, ~, .nan]}]\n...\n",
]
PIECES = [
    *"-?:,[]{}#&*!|>'\"%@`\\\t\n\r \0\x7f\x85\xa0\u2028\ufeff\uffff中😀",
    *[
        "- ",
        ": ",
        "? ",
        "\n  ",
        "\n- ",
        "\r\n",
        "---\n",
        "...\n",
        "[]\n",
        "<<: ",
        "&a ",
        "*a ",
        "*shared",
        "|2",
        ">+",
    ],
    *["!!js ", "!!int ", "!!map ", "!<x> ", "!e!x ", "!%ff ", "%TAG !e! x\n", "%YAML 1.3\n", "%YAML 2.0\n"],
    *[
        "id: ",
        "insert: ",
        "group: true",
        "config: ",
        "merge: ",
        "disabled: ",
        "name: ",
        "__jsExpr: ",
        "null",
        ".inf",
    ],
    *["\\u", "\\ud800", "\\UFFFFFFFF", "\\x", "0x", "1e999", "9" * 400, "0" * 5000],
]


def mutate(chance, samples):
    text = chance.choice(samples)
    for _ in range(chance.choice([1, 1, 1, 1, 1, 2, 3, 8])):
        start = chance.randint(0, len(text))
        end = start + chance.choice([0, 0, 1, 3, 20])
        donor, line = chance.choice(samples), text.rfind("\n", 0, start) + 1
        match chance.randrange(8):
            case 0:
                text = text[:start] + text[end + 1 :]
            case 1:
                text = text[:line] + chance.choice(donor.splitlines(keepends=True)) + text[line:]
            case 2:
                text = text[:start] + chance.choice(PIECES)[:9] * chance.choice([2, 130, 3000]) + text[start:]
            case 3:
                text = text[:start] + donor[chance.randint(0, len(donor)) :][:200] + text[end:]
            case _:
                text = text[:start] + chance.choice(PIECES) + text[end:]
    data = bytearray(text.encode(chance.choice(["utf-8"] * 12 + ["utf-8-sig", "utf-16", "utf-32"])))
    if data and chance.random() < 0.05:
        data[chance.randrange(len(data))] = chance.randrange(256)
    return bytes(data)


def exercise(data, plugins):
    """Returns a word for how the input fared."""
    layer = Layer(Scope.PATCH, Path("fuzz.yml"))
    composed = ComposedConfig([LayerContent(layer, data)], plugins, HarnessHome().dialect("default"))
    problems = all_problems(composed, {})
    assert not composed.broken_schemas, composed.broken_schemas
    assert all(problem.place and problem.place.line and problem.fix for problem in problems), problems
    check_text(problems, Quoter.of(composed))
    if composed.errors:
        repair_syntax(layer.text, layer)
        return composed.errors[0].code
    rows = composed.tree.rows
    shown = partial(composed.value, defaults=True, secrets=True)
    assert same(read_value(dump_yaml(rows, shown), layer), [*map(shown, rows)])
    dump_yaml(rows, partial(composed.value, defaults=False, secrets=False)).encode()
    document = PatchDocument(layer.text, layer)
    with suppress(EditRefused):
        document.append({"id": "new"}).put((0, "config", "key"), [1]).remove((0,))
    return "accepted"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("sample", nargs="*", type=Path, help="more patch files to start from")
    args = parser.parse_args()
    samples = SAMPLES * (1 + len(args.sample) // 3) + [file.read_text("utf-8")[:3000] for file in args.sample]
    plugins = {"p": SchemaFile(SCHEMA, SCHEMA.read_bytes())}
    latest = Path(tempfile.mkdtemp(prefix="harness-fuzz-"), "latest.yml")
    print(latest, flush=True)
    chance, outcomes, slowest = random.Random(args.seed), Counter(), 0.0
    faulthandler.enable()
    deadline = time.monotonic() + args.seconds
    while (start := time.monotonic()) < deadline:
        latest.write_bytes(data := mutate(chance, samples))
        faulthandler.dump_traceback_later(10, exit=True)
        outcomes[exercise(data, plugins)] += 1
        slowest = max(slowest, time.monotonic() - start)
    faulthandler.cancel_dump_traceback_later()
    latest.unlink(missing_ok=True)
    latest.parent.rmdir()
    print(f"{outcomes.total():,} inputs, none failed, the slowest took {slowest:.2f} s: {dict(outcomes)}")


if __name__ == "__main__":
    main()
