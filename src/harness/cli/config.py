"""`harness config`: verify, trace, compare and edit the layers, in our home or in DeepSeek Harness's."""

from __future__ import annotations

import argparse
import json
import sys
from typing import TYPE_CHECKING

from harness.config.values import ABSENT, Scope, shorten
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.config.composed_config import ComposedConfig
    from harness.config.problems import Problem
    from harness.profiles.examine import Examination
    from harness.profiles.homes import Home


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True, title="actions")

    def action(name: str, job: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.")

    check = action("check", "list every error and warning of every layer and row")
    check.add_argument("--strict", action="store_true", help="fail on warnings too")
    explain = action("explain", "show a row's or a setting's value, and which layer set it")
    explain.add_argument("setting", metavar="ID[.KEY]")
    diff = action("diff", "show what your layers change, or how two profiles differ")
    diff.add_argument(
        "profiles", metavar="PROFILE", nargs="*", help="two to compare, or one to compare the selected with"
    )
    for showing in (explain, diff):
        showing.add_argument(
            "--show-secrets", dest="secrets", action="store_true", help="do not mask keys and passwords"
        )
    for reporting in (check, explain, diff):
        reporting.add_argument("--json", action="store_true", help="print one JSON object")
    set_ = action("set", "set one setting, keeping the others")
    unset = action("unset", "hand one setting back to the lower layers")
    for editing in (set_, unset):
        editing.add_argument("setting", metavar="ID.KEY", help="a row's id, then a setting or `disabled`")
        editing.add_argument("--machine", action="store_true", help="edit the patch of every profile")
    set_.add_argument(
        "value",
        metavar="VALUE",
        help="text, a number, true, false, [a, list], {a: mapping} or '!!js process.env.NAME'",
    )
    fix = action("fix", "repair what can mean only one thing, and show the diff")
    fix.add_argument("--dry-run", action="store_true", help="write nothing")
    for either in (check, explain, diff, set_, unset, fix):
        either.add_argument(
            "--dsh-profile", metavar="NAME", help="work on this profile of DeepSeek Harness instead"
        )
    action("schema", "print a JSON Schema of this profile's patch files, for an editor")
    path = action("path", "list the layers, the lowest first, and the folders that harness keeps")
    path.add_argument(
        "what",
        nargs="?",
        choices=("profile", "machine", "state", "cache", "data"),
        help="print this path alone",
    )


def run(args: argparse.Namespace) -> int:
    actions = {
        "check": _check,
        "explain": _explain,
        "diff": _diff,
        "fix": _fix,
        "schema": _schema,
        "path": _path,
    }
    return actions.get(args.action, _change)(_home(args), args)


def _home(args: argparse.Namespace) -> Home:
    """The home to work on. For dsh's, it also points the selection at dsh's profile."""
    if getattr(args, "dsh_profile", None) is None:
        from harness.profiles.stack import HarnessHome

        return HarnessHome()
    from harness.profiles.dsh_home import DshHome

    if args.profile is not None:
        raise HarnessError(
            "--profile names a profile of harness, and --dsh-profile one of dsh. Give only one."
        )
    args.selection = args.selection._replace(profile=args.dsh_profile)
    return DshHome()


def _check(home: Home, args: argparse.Namespace) -> int:
    from harness.config.report import check_json, check_text, passes
    from harness.profiles.examine import examine

    found = examine(home, args.selection)
    problems = _with_mounting(home, args, found)
    if args.json:
        _print_json(check_json(problems, found.quoter, strict=args.strict))
    else:
        print(check_text(problems, found.quoter, strict=args.strict))
    return 0 if passes(problems, strict=args.strict) else 1


def _with_mounting(home: Home, args: argparse.Namespace, found: Examination) -> list[Problem]:
    """The static problems, then those of mounting the rows, if they are ours and can be mounted."""
    from harness.profiles.stack import HarnessHome, Stack

    if not isinstance(home, HarnessHome) or not found.composed or found.composed.errors:
        return found.problems
    from harness.cli.verify import mounting_problems

    stack = Stack(*home.installed(args.selection.profile), found.composed)
    return [*found.problems, *mounting_problems(stack, verbose=args.verbose)]


def _require_read(composed: ComposedConfig) -> ComposedConfig:
    """With a layer unread an answer would be wrong. A bad value is just what one comes here to trace."""
    from harness.config.problems import ConfigError

    # dsh runs the later of two rows with one id, so there the answer is still true.
    harmless = ("bad-disabled", "duplicate-id") if composed.dialect.dsh else ("bad-disabled",)
    if unread := [error for error in composed.errors if not error.subject and error.code not in harmless]:
        raise ConfigError(*composed.in_order(unread))
    return composed


def _explain(home: Home, args: argparse.Namespace) -> int:
    from harness.config.explain import stories
    from harness.config.report import explain_json, explain_text
    from harness.config.setting import find_setting

    composed = _require_read(home.compose(args.selection))
    setting = find_setting(composed, args.setting)
    told = stories(composed, setting, secrets=args.secrets)
    _warn(composed.warnings(composed.problems))
    if args.json:
        _print_json(explain_json(setting, told))
    else:
        print(explain_text(setting, told))
    return 0


def _diff(home: Home, args: argparse.Namespace) -> int:
    from harness.config.difference import changes
    from harness.config.report import place_json

    if args.profiles[2:]:
        raise HarnessError("name at most two profiles.")
    names = [args.selection.profile, *args.profiles][-2:]
    sides = [_require_read(home.compose(args.selection._replace(profile=name))) for name in names]
    old, new = sides if args.profiles else [_require_read(home.compose(args.selection, scopes=())), *sides]
    _warn(list(dict.fromkeys(text for side in sides for text in side.warnings(side.problems))))
    found = changes(old, new, secrets=args.secrets)
    if args.json:
        entries = [
            {"id": it.row, "key": it.key or None}
            | {side: value for side, value in (("old", it.old), ("new", it.new)) if value is not ABSENT}
            | place_json(it.place)
            for it in found
        ]
        _print_json({"changes": entries})
    elif found:
        print(*found, sep="\n")
    else:
        print("no differences", file=sys.stderr)
    return 0


def _change(home: Home, args: argparse.Namespace) -> int:
    from harness.profiles.edits import change_setting

    result = change_setting(
        home, args.selection, args.setting, getattr(args, "value", None), machine=args.machine
    )
    print(result.done, flush=True)
    _warn(result.notes)
    return 0


def _fix(home: Home, args: argparse.Namespace) -> int:
    from harness.config.report import check_text, passes
    from harness.config.text_diff import unified_diff
    from harness.profiles.examine import Examination
    from harness.profiles.fixes import Fixer

    fixer = Fixer(home, args.selection)
    found = Examination.of(fixer.composed)
    for fix in fixer.fixes:
        print(unified_diff(shorten(fix.file.path), fix.file.text, fix.text, found.quoter), flush=True)
        if not args.dry_run:
            fix.save()
        print(
            *(f"{'would have ' if args.dry_run else ''}{words}" for words in fix.done),
            sep="\n",
            file=sys.stderr,
        )
    _warn(fixer.notes)
    # Mounting costs as much as a repair. Without it, "nothing to fix" could be said of a failing profile.
    problems = found.problems if fixer.fixes else _with_mounting(home, args, found)
    if problems:
        print(f"These need you to decide:\n\n{check_text(problems, found.quoter)}", file=sys.stderr)
    elif not fixer.fixes:
        print("nothing to fix", file=sys.stderr)
    elif not (args.dry_run or fixer.composed.dialect.dsh):
        check = fixer.composed.dialect.commands.check
        print(f"The files have no problem left. Run `{check}` to test the rows too.", file=sys.stderr)
    return 0 if passes(problems) else 1


def _schema(home: Home, args: argparse.Namespace) -> int:
    from harness.config.patch_schema import patch_schema
    from harness.files import shipped

    composed = home.compose(args.selection)
    _warn(composed.warnings(composed.problems))
    _print_json(patch_schema(composed, json.loads(shipped("schema/host/patch.json").read_bytes())))
    return 0


def _path(home: Home, args: argparse.Namespace) -> int:
    from harness.profiles import folders
    from harness.profiles.cache import Inputs

    paths = [(layer.scope.value, layer.path) for layer in home.user_layers(args.selection)]
    paths += [("state", folders.state_dir()), ("cache", folders.cache_dir()), ("data", folders.data_dir())]
    if args.what:
        print(dict(paths)[args.what])
        return 0
    try:
        bundles = home.bundles(args.selection.profile, Inputs()).contents
        paths[:0] = [(f"{Scope.BUNDLE.value} {layer.name}", layer.path) for layer, _ in bundles]
    except HarnessError as error:
        _warn([f"the bundles are left out: {error}"])
    width = max(len(kind) for kind, _ in paths)
    for kind, path in paths:
        print(f"{kind:{width}}  {path}{'' if path and path.exists() else '  (absent)'}")
    return 0


def _print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
