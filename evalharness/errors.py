"""The two kinds of error that reach a user as a message, with their exit statuses."""

from collections.abc import Mapping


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
