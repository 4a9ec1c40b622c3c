"""The errors that reach a user as a message, and checks that raise them."""

import sys
import tokenize
from collections.abc import Mapping
from importlib.util import find_spec

UNREADABLE = (MemoryError, RecursionError, SyntaxError, TypeError, ValueError, tokenize.TokenError)
"""What parsing a text as Python or as JSON may raise."""


class HarnessError(Exception):
    """The harness or a back end failed."""

    exit_status = 1


class InputError(HarnessError):
    """The user's arguments or files are at fault."""

    exit_status = 2


def check_format_version(
    content: Mapping[str, object], known: int, file: object, required: bool = False
) -> None:
    if required and "format_version" not in content:
        raise InputError(f"{file} has no format_version. Mend it, or remove it.")
    version = content.get("format_version", known)
    if type(version) is not int:  # isinstance would take true for 1
        raise InputError(f"{file}: format_version must be an integer, not {version!r}.")
    if version > known:
        raise InputError(
            f"{file} is for a newer evalharness: its format is {version}, and this one reads up "
            f"to {known}. Upgrade to read it."
        )


def require_posix() -> None:
    """Call this before importing the judge."""
    if sys.platform == "win32":
        raise HarnessError(
            "The judge needs Linux or macOS. On Windows, run it in WSL 2 (`wsl --install`)."
        )


def require_extra(extra: str, *modules: str) -> None:
    """Check that the modules are installed, without the seconds that importing them takes."""
    missing = [module for module in modules if not _is_installed(module)]
    if sys.version_info < (3, 11) and (newer := {*missing} & {"mlflow", "transformers", "vllm"}):
        raise InputError(f"This needs {min(newer)}, which needs Python 3.11 or later.")
    if missing:
        raise InputError(
            f"This needs packages that are not installed ({', '.join(missing)}). "
            f'In the evalharness checkout, run: pip install ".[{extra}]"'
        )


def _is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    return bool(find_spec(package) and find_spec(module))
