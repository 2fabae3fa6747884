"""The one import path for plugin authors and Python programs.

Names load on first use, so that a command pays only for what it touches.
"""

TYPE_CHECKING = False  # `typing` costs a tenth of `--help`
if TYPE_CHECKING:
    from harness.cli.invocation import Invocation as Invocation
    from harness.cli.main import main as main
    from harness.cli.running import on_signal as on_signal
    from harness.config.document import PatchDocument as PatchDocument
    from harness.errors import HarnessError as HarnessError
    from harness.errors import describe as describe
    from harness.files import decode_text as decode_text
    from harness.files import write_atomically as write_atomically
    from harness.host.arguments import checked_arguments as checked_arguments
    from harness.host.checks import Check as Check
    from harness.host.checks import Finding as Finding
    from harness.host.commands import Command as Command
    from harness.host.context import PluginContext as PluginContext
    from harness.host.endpoints import Endpoint as Endpoint
    from harness.host.endpoints import EndpointCall as EndpointCall
    from harness.host.endpoints import EventWriter as EventWriter
    from harness.host.endpoints import HttpRequest as HttpRequest
    from harness.host.hooks import hookimpl as hookimpl
    from harness.host.host import Host as Host
    from harness.host.host import RouteRow as RouteRow
    from harness.host.http_error import HttpError as HttpError
    from harness.host.json_object import JsonObject as JsonObject
    from harness.host.lifetime import open_host as open_host
    from harness.host.middleware import CallNext as CallNext
    from harness.host.middleware import Middleware as Middleware
    from harness.host.offered_tools import OfferedTools as OfferedTools
    from harness.host.resolvers import Resolver as Resolver
    from harness.host.tools import Progress as Progress
    from harness.host.tools import Prompt as Prompt
    from harness.host.tools import PromptArgument as PromptArgument
    from harness.host.tools import Tool as Tool
    from harness.host.tools import ToolResult as ToolResult
    from harness.llm.answer import Answer as Answer
    from harness.llm.attachments import readable_by as readable_by
    from harness.llm.blocks import BlockWriter as BlockWriter
    from harness.llm.chunks import BlockEnd as BlockEnd
    from harness.llm.chunks import BlockStart as BlockStart
    from harness.llm.chunks import Chunk as Chunk
    from harness.llm.chunks import Finish as Finish
    from harness.llm.chunks import Note as Note
    from harness.llm.chunks import ReasoningDelta as ReasoningDelta
    from harness.llm.chunks import TextDelta as TextDelta
    from harness.llm.chunks import ToolCallDelta as ToolCallDelta
    from harness.llm.chunks import Usage as Usage
    from harness.llm.effort import nearest_effort as nearest_effort
    from harness.llm.errors import ErrorCode as ErrorCode
    from harness.llm.errors import RouteError as RouteError
    from harness.llm.history import split_system as split_system
    from harness.llm.read_ahead import ReadAhead as ReadAhead
    from harness.llm.request import Attachment as Attachment
    from harness.llm.request import Block as Block
    from harness.llm.request import Message as Message
    from harness.llm.request import Reasoning as Reasoning
    from harness.llm.request import Request as Request
    from harness.llm.request import Text as Text
    from harness.llm.request import ToolCall as ToolCall
    from harness.llm.request import ToolChoice as ToolChoice
    from harness.llm.request import ToolSpec as ToolSpec
    from harness.llm.route import Model as Model
    from harness.llm.route import Quota as Quota
    from harness.llm.route import Route as Route
    from harness.llm.schema import check_schema as check_schema
    from harness.llm.schema import schema_violation as schema_violation
    from harness.llm.wire import chunk_json as chunk_json
    from harness.llm.wire import error_json as error_json
    from harness.llm.wire import usage_json as usage_json
    from harness.masking import mask_urls as mask_urls
    from harness.processes import end_processes as end_processes
    from harness.processes import is_running as is_running
    from harness.profiles.dsh_profile import DshProfile as DshProfile
    from harness.profiles.packages import python_command as python_command
    from harness.stdio import Wire as Wire
    from harness.stdio import read_lines as read_lines
    from harness.tables import format_table as format_table

__version__ = "0.2.0"

_EXPORTS = {
    "cli.invocation": "Invocation",
    "cli.main": "main",
    "cli.running": "on_signal",
    "config.document": "PatchDocument",
    "errors": "HarnessError describe",
    "files": "decode_text write_atomically",
    "host.arguments": "checked_arguments",
    "host.checks": "Check Finding",
    "host.commands": "Command",
    "host.context": "PluginContext",
    "host.endpoints": "Endpoint EndpointCall EventWriter HttpRequest",
    "host.hooks": "hookimpl",
    "host.host": "Host RouteRow",
    "host.http_error": "HttpError",
    "host.json_object": "JsonObject",
    "host.lifetime": "open_host",
    "host.middleware": "CallNext Middleware",
    "host.offered_tools": "OfferedTools",
    "host.resolvers": "Resolver",
    "host.tools": "Progress Prompt PromptArgument Tool ToolResult",
    "llm.answer": "Answer",
    "llm.attachments": "readable_by",
    "llm.blocks": "BlockWriter",
    "llm.read_ahead": "ReadAhead",
    "llm.chunks": "BlockEnd BlockStart Chunk Finish Note ReasoningDelta TextDelta ToolCallDelta Usage",
    "llm.effort": "nearest_effort",
    "llm.errors": "ErrorCode RouteError",
    "llm.history": "split_system",
    "llm.request": "Attachment Block Message Reasoning Request Text ToolCall ToolChoice ToolSpec",
    "llm.route": "Model Quota Route",
    "llm.schema": "check_schema schema_violation",
    "llm.wire": "chunk_json error_json usage_json",
    "masking": "mask_urls",
    "processes": "end_processes is_running",
    "profiles.dsh_profile": "DshProfile",
    "profiles.packages": "python_command",
    "stdio": "Wire read_lines",
    "tables": "format_table",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'harness' has no attribute {name!r}")
        from importlib import import_module

        value = globals()[name] = getattr(import_module(f"harness.{_MODULES[name]}"), name)
        return value
