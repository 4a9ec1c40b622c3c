"""The record beside a samples file of how it was made, which keeps two settings out of one file."""

import json
import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalharness.errors import InputError, check_format_version
from evalharness.scoring.usage import token_counts
from evalharness.support.files import replacing

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
SECRET_NAME = re.compile(
    r"(?<![a-z])(api_?key|key|token|secret|password|auth|authorization|credentials?|headers|proxy)$",
    re.IGNORECASE,
)


class OtherSettings(InputError):
    @property
    def problem(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        remedy = "Use the same ones to continue it, or start another run with --name or --root."
        return f"{self.problem} {remedy}"


def record_path(samples: Path) -> Path:
    """The raw file and the extracted one share it."""
    return samples.with_name(samples.stem.removesuffix(".raw") + ".run.json")


def read_record(samples: Path) -> dict[str, Any] | None:
    path = record_path(samples)
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        check_format_version(record, FORMAT_VERSION, path, required=True)
        if not (isinstance(record["settings"], dict) and isinstance(record["versions"], list)):
            raise TypeError
        if not isinstance(record.get("dropped", []), list):
            raise TypeError
    except FileNotFoundError:
        return None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a run record. Mend it, or remove it.") from error
    return record


def without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            name: "[secret]" if SECRET_NAME.search(str(name)) else without_secrets(item)
            for name, item in value.items()
        }
    return [without_secrets(item) for item in value] if isinstance(value, list | tuple) else value


@dataclass
class RunRecord:
    samples: Path
    settings: Mapping[str, Any]
    """All that can change an answer."""
    versions: Mapping[str, str]
    dropped: Collection[str] = ()
    """The sampling values, and "stop", that were not sent. Their settings are None."""
    merges_prompt_end: bool = False
    earlier_versions: list[Mapping[str, str]] = field(default_factory=list)

    @property
    def is_stored(self) -> bool:
        return record_path(self.samples).exists()

    def resume(self, ignoring: Collection[str] = ()) -> None:
        """Refuse, unless the samples that are there were made with the same settings."""
        stored = read_record(self.samples)
        if stored is None:
            logger.warning("%s has no run record, so its settings cannot be checked.", self.samples)
            return
        # Settings that a later version adds are off unless given, as they were before.
        then, now = stored["settings"], json.loads(json.dumps(self.settings))
        ignoring = {*ignoring, *self.dropped}  # an older record has the values that were asked for
        differences = [
            f"{name} was {json.dumps(then.get(name))} and is now {json.dumps(now.get(name))}"
            for name in {**then, **now}
            if then.get(name) != now.get(name)
            and (name in then or now[name])
            and name not in ignoring
        ]
        if differences:
            raise OtherSettings(
                f"{self.samples} was generated with other settings: {'; '.join(differences)}."
            )
        self.earlier_versions = [v for v in stored["versions"] if v != self.versions]

    def write(self, rows: Collection[Mapping[str, Any]]) -> None:
        record = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "versions": [*self.earlier_versions, self.versions],
            **token_counts(rows),
            "dropped": sorted(self.dropped),
            "merges_prompt_end": self.merges_prompt_end,
        }
        with replacing(record_path(self.samples)) as file:
            file.write(json.dumps(record, indent=2).encode() + b"\n")
