"""What clients see of each tool. A server lists these at its start, so this module imports no tool."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Schema = dict[str, Any]


class Definition(NamedTuple):
    """One tool as `tools/list` shows it, and where its handler is."""

    name: str
    #: `module:function`, within `handlers`.
    handler: str
    description: str
    hints: Mapping[str, bool]
    arguments: Schema
    result: Schema | None = None


def _of(kind: str, description: str, **rules: Any) -> Schema:
    return {"type": kind, **rules, "description": description}


def _text(description: str, **rules: Any) -> Schema:
    return _of("string", description, **rules)


def _texts(description: str, **rules: Any) -> Schema:
    return _of("array", description, items={"type": "string"}, **rules)


def _flag(description: str, default: bool = False) -> Schema:
    return _of("boolean", description, default=default)


def _choice(values: str, description: str, **rules: Any) -> Schema:
    return _text(description, enum=values.split(), **rules)


def _object(*required: str, **properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required)}


def _result(*required: str, **kinds: str) -> Schema:
    return _object(*required, **{name: {"type": kind} for name, kind in kinds.items()})


def _hints(**hints: bool) -> dict[str, bool]:
    return {f"{name}Hint": value for name, value in hints.items()}


_ACTS = _hints(readOnly=False, destructive=True, openWorld=True)
_ASKS_AGY = _hints(readOnly=True, idempotent=True, openWorld=True)
_LOCAL = _hints(readOnly=True, idempotent=True, openWorld=False)

_MODEL = _text("A model's id or label, from list-models. Omit it for agy's default.")
_ANY_MODEL = _text("A model's id or label, ROUTE/MODEL, or an alias. Omit it for the user's default.")
_EXCLUDE = _texts("Leave out paths that match one of these .gitignore patterns, or contain it as text.")
_FOLDER = _text("The project's folder. Default: the one that the server was started in.")
_CD = _text("Another name for workingDir, which outranks it.")
_TIMEOUT = _of("number", "Milliseconds allowed.")
_SKIP = _flag("Let agy run any command and write anywhere, unasked. The user must have allowed this.")
_SANDBOX = _flag("Run agy's commands in its sandbox.")
_ADD_DIRS = _texts("More folders that agy may work in.")
_MAX_CALLS = _of("integer", "Refuse work that needs more model calls than this. Usually 20.", minimum=1)
_DRY_READ = _flag("Only report what would be sent, what would be left out, and the model calls needed.")
_TASK_ID = _text("The id that start returned.")

_ASK = Definition(
    "ask-antigravity",
    "ask:ask",
    "Put a question or a task to Antigravity's agent, which can read the project apart from credential "
    "files such as .env. Give a sessionId to go on with the same conversation later; follow-ups answer "
    "much sooner.",
    _ACTS,
    _object(
        "prompt",
        prompt=_text("The question or task.", minLength=1),
        model=_MODEL,
        effort=_choice("low medium high xhigh", "How hard the model thinks, where its id does not say."),
        mode=_choice("accept-edits plan", "accept-edits lets agy edit the project; plan is read-only."),
        # Gemini has refused a client's every request for one object without properties, or a large maxItems.
        jsonSchema=_of(
            "object",
            "A JSON Schema, with any of its keywords. The answer is then JSON that fits it.",
            properties={"type": {"type": "string"}},
            additionalProperties=True,
        ),
        skipPermissions=_SKIP,
        sandbox=_SANDBOX,
        cd=_CD,
        workingDir=_FOLDER,
        addDirs=_ADD_DIRS,
        sessionId=_text("Any name. Calls that share it in one folder share a conversation and its model."),
        conversationId=_text("Go on with this agy conversation, in place of the session's."),
        resetSession=_flag("Start the session afresh."),
        continueLatest=_flag("Go on with the latest conversation in this folder."),
        timeout=_TIMEOUT,
        responseMode=_choice("clean full", "full adds agy's stderr.", default="clean"),
        dryRun=_flag("Only return agy's command line."),
    ),
)
_BATCH = Definition(
    "batch-antigravity",
    "batch:batch",
    "Run several independent tasks, each in its own conversation. agy may edit files in the project, apart "
    "from credential files such as .env, and runs no commands.",
    _ACTS,
    _object(
        "tasks",
        tasks=_of(
            "array",
            "The tasks. Higher priorities start first.",
            minItems=1,
            items=_object(
                "task",
                task=_text("What to do."),
                target=_text("The file or folder to do it in."),
                priority=_choice("high normal low", "Its place in the order.", default="normal"),
            ),
        ),
        model=_MODEL,
        skipPermissions=_SKIP,
        parallel=_flag("Run tasks at the same time. They should not touch the same files."),
        concurrency=_of("integer", "How many run at once with parallel. Usually 4.", minimum=1, maximum=10),
        stopOnError=_flag("After a failure, skip the tasks that have not started.", default=True),
        timeout=_of("number", "Milliseconds allowed to each task."),
        workingDir=_FOLDER,
    ),
    _result(
        *("total", "successful", "failed", "skipped", "results"),
        total="number",
        successful="number",
        failed="number",
        skipped="number",
        results="array",
    ),
)
_REVIEW = Definition(
    "review-changes",
    "review:review",
    "Review a git change of any size: a commit, a branch, or by default all that is uncommitted, new files "
    "included. Changes nothing. Ignored, generated and credential files are left out, and secrets that a "
    "scan finds are replaced. The result lists both.",
    _hints(readOnly=True, destructive=False, idempotent=True, openWorld=True),
    _object(
        prompt=_text("What to look at most closely."),
        uncommitted=_of("boolean", "Review the working tree: the default, or in addition to base."),
        base=_text("Review what HEAD adds to this branch."),
        commit=_text("Review this one commit. It outranks base."),
        paths=_texts("Review only the changes to these files and folders."),
        exclude=_EXCLUDE,
        title=_text("A title for the review."),
        model=_ANY_MODEL,
        workingDir=_FOLDER,
        timeout=_TIMEOUT,
        maxCalls=_MAX_CALLS,
        dryRun=_DRY_READ,
    ),
)
_PLAN = Definition(
    "plan-antigravity",
    "plan:plan",
    "Have agy study the project and plan a change: steps, files, risks and open questions. It can read, "
    "and can neither write nor run commands.",
    _hints(readOnly=True, destructive=False, openWorld=True),
    _object(
        "goal",
        goal=_text("What the change must achieve.", minLength=1),
        contextFiles=_texts("Files or folders to read first."),
        constraints=_text("What the plan must respect."),
        acceptance=_texts("What must be true at the end."),
        format=_choice("json markdown", "json gives a validated plan.", default="json"),
        model=_MODEL,
        workingDir=_FOLDER,
        timeout=_TIMEOUT,
    ),
)
_BRAINSTORM = Definition(
    "brainstorm",
    "brainstorm:brainstorm",
    "Generate ideas for a challenge. The model sees only what these arguments hold.",
    _hints(readOnly=False, openWorld=True),
    _object(
        "prompt",
        prompt=_text("The challenge.", minLength=1),
        model=_ANY_MODEL,
        cd=_text("The project's folder. Nothing in it is read."),
        methodology=_choice(
            "divergent convergent scamper design-thinking lateral auto", "The way to think.", default="auto"
        ),
        domain=_text("The field, such as software or marketing."),
        constraints=_text("What every idea must respect."),
        existingContext=_text("What is known, or has been tried."),
        ideaCount=_of("integer", "How many ideas.", exclusiveMinimum=0, default=12),
        includeAnalysis=_flag("Rate each idea's feasibility, impact and novelty.", default=True),
        timeout=_TIMEOUT,
    ),
)
_BACKGROUND = Definition(
    "bg-antigravity",
    "background:background",
    "Run a long task in the background, where it outlives this server. agy may edit files in the project, "
    "apart from credential files such as .env, and runs no commands. start returns a taskId; wait returns "
    "the answer.",
    _ACTS,
    _object(
        "action",
        action=_choice("start status tail stop remove list wait", "What to do."),
        prompt=_text("The task, for start."),
        label=_text("A name to know the job by."),
        model=_MODEL,
        skipPermissions=_SKIP,
        sandbox=_SANDBOX,
        workingDir=_FOLDER,
        cd=_CD,
        addDirs=_ADD_DIRS,
        timeout=_of("number", "Milliseconds: for start, the job's limit; for wait, how long to wait."),
        taskId=_TASK_ID,
        lines=_of("integer", "How many lines tail returns.", minimum=1, maximum=5000, default=80),
        signal=_choice(
            "SIGTERM SIGKILL SIGINT", "For stop. SIGKILL gives no time to save.", default="SIGTERM"
        ),
    ),
)
_DIGEST = Definition(
    "digest-antigravity",
    "digest:digest",
    "Answer a question about many files without reading them yourself. Changes nothing. Ignored and "
    "credential files are left out, and secrets that a scan finds are replaced. The result lists both.",
    _hints(readOnly=True, destructive=False, openWorld=False),
    _object(
        "question",
        "paths",
        question=_text("What to find out.", minLength=1),
        paths=_texts("Files and folders, not patterns.", minItems=1),
        workingDir=_FOLDER,
        recursive=_flag("Go into subfolders.", default=True),
        extensions=_texts("Take only names that end in one of these, such as .ts."),
        exclude=_EXCLUDE,
        maxBytesPerFile=_of("integer", "Send only this much of a file.", minimum=1024, default=200_000),
        maxTotalBytes=_of("integer", "Send only this much in all.", minimum=10_000, default=8_388_608),
        shape=_choice("summary detailed qa", "A paragraph, a report or a direct answer.", default="qa"),
        model=_ANY_MODEL,
        timeout=_TIMEOUT,
        maxCalls=_MAX_CALLS,
        dryRun=_DRY_READ,
    ),
)
_DELEGATE = Definition(
    "delegate-antigravity",
    "delegate:delegate",
    "Have agy carry out a task in the background, in a git worktree of its own. collect returns the work as "
    "a patch; apply puts it in the user's tree, wholly or not at all. bg-antigravity can wait for, tail and "
    "stop the same taskId.",
    _ACTS,
    _object(
        action=_choice("start status collect apply list", "What to do.", default="start"),
        task=_text("The task, for start."),
        acceptanceCriteria=_texts("What must be true at the end."),
        baseBranch=_text("The branch or commit to start from. Default: HEAD, without uncommitted changes."),
        branchName=_text("The name of the new branch."),
        workingDir=_FOLDER,
        autoTest=_text("A command that agy runs to test its work. Needs skipPermissions."),
        model=_MODEL,
        skipPermissions=_SKIP,
        timeout=_TIMEOUT,
        taskId=_TASK_ID,
        cleanup=_flag("With collect or apply: delete the worktree, once its patch is saved."),
    ),
)
_SESSIONS = Definition(
    "list-sessions",
    "status:list_sessions",
    "List, delete or clear this project's sessions. agy keeps the conversations themselves.",
    _hints(readOnly=False, destructive=True, openWorld=False),
    _object(
        action=_choice("list delete clear", "What to do.", default="list"),
        sessionId=_text("The session to delete."),
        workingDir=_FOLDER,
    ),
    _result("action", action="string", sessions="array", stats="object"),
)
_HEALTH = Definition(
    "health",
    "status:health",
    "Check that agy is installed and signed in, and show the quota that is left. Spends none.",
    _ASKS_AGY,
    _object(
        sessionId=_text("Also report on this session."),
        verbose=_flag("Run every check anew, and show those that passed too."),
    ),
    _result(
        *("status", "agyCli", "sessions", "issues"),
        status="string",
        agyCli="object",
        sessions="object",
        issues="array",
    ),
)
_MODELS = Definition(
    "list-models",
    "status:list_models",
    "List the models that this account can use.",
    _ASKS_AGY,
    _object(),
    _object("models", models=_texts("The labels."), modelIds=_texts("The ids, in the same order.")),
)
_PING = Definition(
    "ping",
    "status:ping",
    "Check that the server answers. Starts no agy.",
    _LOCAL,
    _object(prompt=_text("Text to echo.", default="")),
)
_VERSION = Definition(
    "version",
    "status:version",
    "Show the versions of agy, this server and Python.",
    _ASKS_AGY,
    _object(),
    _result(
        *("nodeJs", "platform", "mcpServer"),
        agyCli="string",
        nodeJs="string",
        python="string",
        platform="string",
        mcpServer="string",
    ),
)

DEFINITIONS = (
    _ASK,
    _BATCH,
    _REVIEW,
    _PLAN,
    _BRAINSTORM,
    _BACKGROUND,
    _DIGEST,
    _DELEGATE,
    _SESSIONS,
    _HEALTH,
    _MODELS,
    _PING,
    Definition("Help", "status:agy_help", "Show `agy --help`.", _LOCAL, _object()),
    _VERSION,
    Definition(
        "metrics",
        "status:metrics",
        "Show this server's calls, errors, tokens, latency and warm hits, in Prometheus's text format.",
        _LOCAL,
        _object(),
    ),
)
