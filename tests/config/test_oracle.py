"""The same files give the same rows here and in the real DeepSeek Harness."""

import json
import random
import re
from urllib.parse import unquote, urlsplit

import pytest

from harness.config.values import same
from harness.errors import HarnessError
from harness.profiles.load import DumpOptions, dump
from harness.profiles.profile import Selection
from support.patches import as_insert, dsh_dump, read
from support.user import shared_data

pytestmark = pytest.mark.real_dsh

# Both dumps go through our reader, which test_dialect holds to literal values.
WORDS = (
    "yes no on Off y 12:30 True FALSE ~ Null 010 08 0o10 0x1F -0x1F 0b101 .inf -.Inf .nan 2024-01-02 "
    "2024-13-45 1_000 1_0.5 0x_1 1e3 1.0 1. 1e-7 -.5 +.5 +1 1e400 .5e3 = << 中文 😀 0X1F a:b -x '1' ''"
)
SCALARS = [
    *WORDS.split(),
    *['"a\\tb"', "a\x85b", "a\u2028b", "! 12", "!!str 1", "!!float 1", '!!int "3"', "!!js ctx.x"],
    *["!!js 'a ? b : c'", "{__jsExpr: a}", "{{x}}", "{<<: {a: 1}}", "[&x {a: 1}, *x, &x 2, *x]"],
    "{1: a, true: b, ~: c, 0x10: d, 1.50: e, [a, b]: f}",
]
# One file is read in one way, so it draws on one of these.
FOR_ONE_PARSER = [
    ["a\tb", "trailing\t", "{name: cordis:group}", "[http://h/x?y]", "blank\n\t", "note\n\t# c"],
    ['"\\ud83d\\ude00"', "{name: cordis:group}", "[::1]", "&中.x 1", "trailing\t", "blank\n\t"],
]


@pytest.fixture
def ours(user):
    user.write("profiles/default/profile.yml", "bundles: []\n")
    return lambda *files: read(
        dump(Selection("default", files), DumpOptions(defaults=False, secrets=True))[0]
    )


def theirs(home, stacks, profile="empty"):
    for files in stacks:
        done = dsh_dump(home, files, profile)
        assert done.returncode == 0, done.stderr
        yield read(done.stdout) or []


def with_absolute_names(rows, folder):
    """dsh rewrites `./x` to a file URL, and we do not."""
    for row in rows:
        if isinstance(name := row.get("name"), str) and name.startswith(("./", "../", "/", "file:")):
            row["name"] = (folder / unquote(urlsplit(name).path)).resolve()
        if row.get("group") and isinstance(row.get("config"), list):
            with_absolute_names(row["config"], folder)
    return rows


def ids(rows):
    for row in rows:
        yield from filter(None, [row.get("id")])
        if row.get("group") and isinstance(row.get("config"), list):
            yield from ids(row["config"])


@pytest.mark.parametrize("profile", ["empty", "web"])
def test_real_patches_alone_and_over_the_web_profile(profile, ours, tmp_path):
    folder = shared_data("data/patches")
    files = sorted(folder.glob("*.yml"))
    assert len(files) == 52
    base = tmp_path / "base.yml"
    base.write_text(as_insert(dsh_dump(tmp_path, [], profile).stdout), encoding="utf-8")
    below = [base] if profile == "web" else []
    for file, expected in zip(files, theirs(tmp_path, [[file] for file in files], profile), strict=True):
        every_id = list(ids(expected))
        if repeated := {name for name in every_id if every_id.count(name) > 1}:
            with pytest.raises(HarnessError) as caught:
                ours(*below, file)
            assert set(re.findall(r"duplicate loader entry id: (\S+)", str(caught.value))) == repeated, file
        else:
            assert same(
                with_absolute_names(ours(*below, file), folder), with_absolute_names(expected, folder)
            ), file


def test_the_web_profile_itself(ours, tmp_path):
    text = dsh_dump(tmp_path, [], "web").stdout
    (tmp_path / "web.yml").write_text(as_insert(text), encoding="utf-8")
    assert len(read(text)) > 100
    assert same(ours(tmp_path / "web.yml"), read(text))


class Generator:
    """Layers that keep clear of the listed differences: no id twice, no target in a replaced group."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.targets = ["ghost"]
        self.members = {}
        self.count = 0

    def config(self, pad):
        keys = self.random.sample("abcdef", self.random.randint(1, 4))
        return [f"{pad}config:", *(f"{pad}  {key}: {self.random.choice(self.scalars)}" for key in keys)]

    def rows(self, pad, groups, reachable=True):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            self.count += 1
            name = self.random.choice(
                [f"r{self.count}", f"r{self.count}", str(self.count), f"'{self.count}'"]
            )
            lines += [f"{pad}- id: {name}", f"{pad}  name: p{self.count % 3}"]
            if reachable:
                self.targets.append(name)
                for group in groups:
                    self.members.setdefault(group, []).append(name)
            if len(pad) < 12 and self.random.random() < 0.3:
                lines += [
                    f"{pad}  group: true",
                    f"{pad}  config:",
                    *self.rows(pad + "    ", [*groups, name], reachable),
                ]
            elif self.random.random() < 0.7:
                lines += self.config(pad + "  ")
        return lines

    def patch(self):
        target, roll = self.random.choice(self.targets), self.random.random()
        groups = [target, *(group for group, members in self.members.items() if target in members)]
        if roll < 0.3:
            return ["- insert:", *self.rows("    ", [])]
        if roll < 0.45:
            return [f"- id: {target}", "  disabled: true", "  insert:", *self.rows("    ", groups)]
        guard = self.random.choice([[], [], [], ["  name: p1"], ["  name: ''"]])
        if roll < 0.7:
            key = [
                "disabled: true",
                "disabled: null",
                "disabled: !!js x",
                "group: true",
                "group: false",
                "remove: 1",
            ]
            return [
                f"- id: {target}",
                *guard,
                f"  {self.random.choice([*key, 'insert: null', 'insert: []'])}",
            ]
        if roll < 0.74:
            return self.random.choice([["- disabled: true"], ["- id: 0", "  disabled: true"]])
        self.targets = [name for name in self.targets if name not in self.members.get(target, ())]
        body = self.config("  ") if roll < 0.93 else ["  config:", *self.rows("    ", [], reachable=False)]
        return [f"- id: {target}", *guard, *body]

    def layer(self):
        self.scalars = SCALARS + self.random.choice(FOR_ONE_PARSER)
        return "".join(f"{line}\n" for _ in range(self.random.randint(5, 25)) for line in self.patch())


def test_generated_stacks_of_groups_guards_and_awkward_scalars(ours, tmp_path):
    stacks = []
    for seed in range(30):
        generator = Generator(seed)
        stacks.append([tmp_path / f"{seed}-{number}.yml" for number in range(4)])
        for file in stacks[-1]:
            file.write_text(generator.layer(), encoding="utf-8")
    for files, expected in zip(stacks, theirs(tmp_path, stacks), strict=True):
        assert expected
        assert same(ours(*files), expected), files[0]


def test_the_comments_that_name_layers_are_the_same(user, ours, tmp_path):
    layers = [
        [
            {
                "insert": [
                    {"id": "a"},
                    {"id": "b", "disabled": True},
                    {"id": "g", "group": True, "config": [{"id": "c"}]},
                ]
            }
        ],
        [{"id": "b", "disabled": True}, {"id": "c", "config": {"k": 1}}, {"insert": [{"id": "d"}]}],
        [{"id": "g", "insert": [{"id": "e"}]}, {"id": "a", "config": None}],
    ]
    files = [user.write(tmp_path / f"{number}.yml", json.dumps(layer)) for number, layer in enumerate(layers)]
    expected = re.findall(r"^# ==.*", dsh_dump(tmp_path, files).stdout, re.MULTILINE)
    text = user.run("--dump-config", *(f"--patch={file}" for file in files)).stdout
    assert len(expected) == 4
    assert re.findall(r"^# ==.*", text, re.MULTILINE) == expected
