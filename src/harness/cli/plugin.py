"""`harness plugin add|update|remove|list|rollback|restore`."""

import argparse
import json
import signal
import sys
from collections.abc import Iterator
from typing import Any

from harness.errors import HarnessError
from harness.masking import mask_urls
from harness.profiles.manifest import Manifest, Package, read_manifest

_SPEC = (
    "git+https://HOST/REPO[@REF][#subdirectory=DIR] (or git+ssh, git+file), github:OWNER/REPO, a wheel, "
    "an sdist, a folder, link:FOLDER or a registry name"
)


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    add = actions.add_parser("add", help="install bundles into the profile, which is made if missing")
    add.add_argument("words", metavar="SPEC", nargs="+", help=_SPEC)
    update = actions.add_parser("update", help="move packages to the newest state of their source")
    update.add_argument("words", metavar="BUNDLE", nargs="*", help="a package or a bundle (default: all)")
    remove = actions.add_parser("remove", help="take bundles or packages out, even of a broken profile")
    remove.add_argument("words", metavar="BUNDLE", nargs="+", help="a package or a bundle")
    for change in (add, update, remove):
        change.add_argument(
            "--dry-run", action="store_true", help="show what would change, and change nothing"
        )
    listing = actions.add_parser("list", help="show the bundles, their plugins and where they came from")
    listing.add_argument("--json", action="store_true", help="print JSON")
    actions.add_parser("rollback", help="undo the last add, update or remove")
    actions.add_parser("restore", help="install exactly what profile.yml pins, as on a new machine")


def run(args: argparse.Namespace) -> int:
    profile = args.selection.profile
    if args.action == "list":
        entries = list(_entries(read_manifest(profile)))
        lines = [json.dumps(entries, indent=2, ensure_ascii=False)] if args.json else map(_line, entries)
        sys.stdout.writelines(f"{mask_urls(line)}\n" for line in lines)
        return 0
    from harness.profiles.install.changes import changing

    # Like Ctrl-C, a polite kill unwinds, so that no build and no half-made folder is left.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    dry_run = getattr(args, "dry_run", False)
    with changing(
        profile, _say, verbose=args.verbose, create=args.action == "add", dry_run=dry_run
    ) as installer:
        action = getattr(installer, args.action)
        new = action(args.words) if "words" in args else action()
    for warning in installer.effects.warnings:
        _say(f"warning: {warning}")
    lines = [*_differences(installer.old, new), *installer.effects.rows]
    outcome = "restored" if args.action == "restore" else "changed" if lines else "already up to date"
    verb = "would be" if dry_run and lines else "is"
    print(f"Profile {profile} {verb} {outcome}{':' if lines else '.'}", *lines, sep="\n  ")
    return 0


def _say(line: str) -> None:
    print(mask_urls(line), file=sys.stderr, flush=True)


def _differences(old: Manifest, new: Manifest) -> Iterator[str]:
    for name in {**old.packages, **new.packages}:
        before, after = old.packages.get(name), new.packages.get(name)
        if before and after and before != after:
            moved = f", from {after.source}" if after.source != before.source else ""
            yield f"~ package {name} {_release(before)} -> {_release(after)}{moved}"
        elif before and not after:
            yield f"- package {name} {_release(before)}"
        elif after and not before:
            yield f"+ package {name} {_release(after)}"
    yield from (f"- dependency {pin}" for pin in old.dependencies if pin not in new.dependencies)
    yield from (f"+ dependency {pin}" for pin in new.dependencies if pin not in old.dependencies)
    yield from (f"- bundle {name}" for name in old.bundles if name not in new.bundles)
    yield from (f"+ bundle {name}" for name in new.bundles if name not in old.bundles)


def _release(package: Package) -> str:
    build = package.commit or package.digest
    return f"{package.version} ({build[:10]})" if build else package.version


def _entries(manifest: Manifest) -> Iterator[dict[str, Any]]:
    """The bundles in order, then the packages that give the profile none. A broken one says why."""
    from harness.profiles.install.requirements import Installed
    from harness.profiles.inventory import take_inventory, visible_distributions

    owners = {bundle: name for name, package in manifest.packages.items() for bundle in package.bundles}
    spare = manifest.packages.keys() - {owners.get(bundle) for bundle in manifest.bundles}
    visible = {found.name: found for found in visible_distributions(manifest)}
    for name in (*manifest.bundles, *sorted(spare)):
        is_bundle = name not in spare or name in manifest.bundles
        owner, problem = owners.get(name, "") if is_bundle else name, None
        try:
            bundles = take_inventory(manifest._replace(bundles=(name,) if is_bundle else ())).bundles
            owner = owner or bundles[0].distribution
        except HarnessError as error:
            problem = str(error)
        package, found = manifest.packages.get(owner), visible.get(owner)
        yield {
            "name": name,
            "bundle": is_bundle,
            "package": owner or None,
            "version": package.version if package else found and Installed(owner, found.metadata).version,
            "source": package and package.source,
            "commit": (package and package.commit) or None,
            "plugins": list(found.plugins) if found else [],
            "problem": problem,
        }


def _line(entry: dict[str, Any]) -> str:
    commit = entry["commit"] and f"({entry['commit'][:10]})"
    title = " ".join(filter(None, [entry["name"], entry["version"], commit]))
    source = entry["source"] or ("" if entry["problem"] else "this installation")
    details: list[Any] = [
        source and f"from {source}",
        entry["plugins"] and f"plugins: {', '.join(entry['plugins'])}",
        not entry["bundle"] and "adds no bundle",
        *(f"error: {entry['problem']}".splitlines() if entry["problem"] else ()),
    ]
    return "\n  ".join([title, *filter(None, details)])
