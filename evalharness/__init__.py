"""Measure how well language models write code.

The names here are the public ones. They are imported on first use, which keeps `--help` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalharness.api.files import compare_results, load_results, save_results
    from evalharness.api.generating import generate_samples
    from evalharness.api.judging import judge_samples
    from evalharness.api.results import Result, Score, score_results
    from evalharness.benchmark.loading import load_benchmark
    from evalharness.benchmark.records import Benchmark
    from evalharness.decoding.decoder import Decoder
    from evalharness.decoding.records import Answer, ToolCall
    from evalharness.decoding.remote import RemoteDecoder
    from evalharness.decoding.server_errors import ServerError
    from evalharness.errors import HarnessError, InputError
    from evalharness.languages.language import Example, Language
    from evalharness.languages.toolchain import Tool
    from evalharness.prompting.records import Request
    from evalharness.storage.samples import Sample

__all__ = [
    "Answer",
    "Benchmark",
    "Decoder",
    "Example",
    "HarnessError",
    "InputError",
    "Language",
    "RemoteDecoder",
    "Request",
    "Result",
    "Sample",
    "Score",
    "ServerError",
    "Tool",
    "ToolCall",
    "compare_results",
    "generate_samples",
    "judge_samples",
    "load_benchmark",
    "load_results",
    "save_results",
    "score_results",
]

_HOMES = {
    "Answer": "decoding.records",
    "Benchmark": "benchmark.records",
    "Decoder": "decoding.decoder",
    "Example": "languages.language",
    "HarnessError": "errors",
    "InputError": "errors",
    "Language": "languages.language",
    "RemoteDecoder": "decoding.remote",
    "Request": "prompting.records",
    "Result": "api.results",
    "Sample": "storage.samples",
    "Score": "api.results",
    "ServerError": "decoding.server_errors",
    "Tool": "languages.toolchain",
    "ToolCall": "decoding.records",
    "compare_results": "api.files",
    "generate_samples": "api.generating",
    "judge_samples": "api.judging",
    "load_benchmark": "benchmark.loading",
    "load_results": "api.files",
    "save_results": "api.files",
    "score_results": "api.results",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
