"""Calling the tools that read a project, and reading their results."""

import json
from pathlib import Path

DIGEST, REVIEW = "digest-antigravity", "review-changes"


def digest(server, folder, *paths, **arguments):
    paths = list(paths or ["."])
    return server.data(DIGEST, question="What is it?", paths=paths, workingDir=folder, **arguments)


def whole(data):
    """A structured result with its lists at full length."""
    return json.loads(Path(data["fullResultPath"]).read_bytes()) if "fullResultPath" in data else data


def sent(data):
    return [file["path"] for file in whole(data)["ingested"]]


def reasons(data):
    return {entry["path"]: entry["reason"] for entry in whole(data)["leftOut"]}
