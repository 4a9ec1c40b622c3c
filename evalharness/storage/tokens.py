"""The tokens behind some of a samples file's answers. Its run record counts them all."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from evalharness.errors import InputError
from evalharness.scoring.usage import token_counts
from evalharness.storage.answers import Key, Row, RowFile, raw_path

logger = logging.getLogger(__name__)


def with_tokens_of(
    keys: Iterable[Key], record: Mapping[str, Any] | None, samples: Path
) -> Mapping[str, Any] | None:
    """The record, with the counts of just these answers."""
    if record is None:
        return None
    wanted = [(task, index if type(index) is int else -1) for task, index in keys]
    if len(wanted) == record.get("answers"):
        return record
    rows: Mapping[Key, Row] = {}
    try:
        rows = RowFile(samples if samples.stem.endswith(".raw") else raw_path(samples)).rows
    except InputError as error:
        logger.warning("The tokens cannot be counted. %s", error)
    return {**record, **token_counts(rows.get(key, {}) for key in wanted)}
