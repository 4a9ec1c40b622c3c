"""Which file a job continues, and which of the answers in it still stand."""

from collections.abc import Mapping

from evalharness.decoding.records import LENGTH
from evalharness.storage.answers import Key, Row, RowFile, raw_path
from evalharness.storage.run_record import RunRecord, read_record
from evalharness.workflows.engines import Engines
from evalharness.workflows.job import Job


def settle_sampling(job: Job, engines: Engines) -> None:
    """Learn what the server refuses, which names the file. A finished run's record knows it."""
    if not job.asks_server:
        return
    may_drop = job.settings.may_drop
    paths = [job.path, *([job.path_at(None)] if "temperature" in may_drop else [])]
    for path in paths if job.settings.resume else ():
        record = read_record(path) or {}
        rows = RowFile(raw_path(path) if raw_path(path).exists() else path).rows
        is_raised = _limit_in(record) < job.max_new_tokens
        if rows.keys() >= set(job.keys) and not (is_raised and _cut_off(rows)):
            job.leave_out((may_drop | {"stop"}).intersection(record.get("dropped", ())))
            return
    decoder, _ = engines.get(job)
    job.leave_out(decoder.refused_settings(job.next_request(job.keys[0], [])))
    if "temperature" not in job.dropped:  # the file's name now promises it
        decoder.may_drop -= {"temperature"}


def resume(job: Job, record: RunRecord, rows: Mapping[Key, Row]) -> set[Key]:
    """Refuses other settings, but for a higher token limit. Gives the answers that it outdates.

    An answer that ended by itself would be the same under a higher limit.
    """
    limit, cut_off = _limit_in(read_record(job.path) or {}), _cut_off(rows)
    may_rise = (
        limit < job.max_new_tokens
        and not job.is_multi_turn  # a row does not say how its earlier turns ended
        and all(row.get("finish_reason") for row in rows.values())
        and cut_off <= set(job.keys)  # or the file would mix two limits
    )
    record.resume(ignoring=["max_new_tokens"] if may_rise else [])
    return cut_off if may_rise else set()


def _limit_in(record: Mapping[str, Row]) -> float:
    limit = record.get("settings", {}).get("max_new_tokens")
    return limit if isinstance(limit, int) else float("inf")


def _cut_off(rows: Mapping[Key, Row]) -> set[Key]:
    return {key for key, row in rows.items() if row.get("finish_reason") == LENGTH}
