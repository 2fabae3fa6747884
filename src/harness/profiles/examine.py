"""The static pass of `config check`: every problem of a selection, however broken it is."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from harness.config.check import all_problems
from harness.config.composed_config import ComposedConfig
from harness.config.problems import ConfigError, Problem, Severity
from harness.config.quoting import Quoter
from harness.config.values import Layer, Place, Scope
from harness.errors import HarnessError
from harness.profiles.cache import Inputs
from harness.profiles.homes import Home
from harness.profiles.profile import Selection


class Examination(NamedTuple):
    """The problems in the layers' order, and what quotes their lines."""

    problems: list[Problem]
    quoter: Quoter
    #: None where the bundles could not be found.
    composed: ComposedConfig | None

    @classmethod
    def of(cls, composed: ComposedConfig) -> "Examination":
        return cls(all_problems(composed, os.environ), Quoter.of(composed), composed)


def examine(home: Home, selection: Selection) -> Examination:
    """Find the problems. Raises `HarnessError` only where the selection names no files at all."""
    layers, inputs = home.user_layers(selection), Inputs()
    try:
        return Examination.of(home.compose(selection, inputs))
    except HarnessError as error:
        # Without the bundles no target or setting can be checked, but the files' own errors can.
        contents = [home.read(layer, inputs) for layer in layers]
        alone = ComposedConfig(contents, {}, home.dialect(selection.profile))
        problems = [*_profile_problems(home, selection, error), *alone.in_order(alone.errors)]
        return Examination(problems, Quoter(None), None)


def _profile_problems(home: Home, selection: Selection, error: HarnessError) -> Sequence[Problem]:
    if isinstance(error, ConfigError):
        return error.problems
    path = home.patch_path(selection.profile).with_name(home.manifest_name)
    place = Place(Layer(Scope.PROFILE, path)) if path.exists() else None
    message, _, fix = str(error).rpartition("\n")
    return [Problem(Severity.ERROR, "profile", message or fix, place, fix if message else "")]
