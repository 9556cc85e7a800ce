"""Every way to read a name or number that someone found in a log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mlx_exporter.catalogue import errnos
from mlx_exporter.catalogue.advice import BY_PAIR
from mlx_exporter.catalogue.setup import BY_ERRNO, BY_FAILURE, FAILURE_BY_VERB, VERB_BY_CALL
from mlx_exporter.catalogue.status import BY_CODE, BY_NAME, BY_SPELLING, BY_SYNDROME, Status

_NUMBER = re.compile(r"\b(?:0x[0-9a-f]{1,8}|[0-9][0-9a-f]{0,7}|[a-f][0-9a-f])\b")


@dataclass(frozen=True, slots=True)
class Reading:
    # How the query was interpreted, and which programs print it that way.
    taken_as: str
    # None for a vendor syndrome that no public report pairs with a status.
    status: Status | None
    vendor_syndrome: int | None = None


def readings(query: str) -> list[Reading]:
    """Read a status's name or text, a number, or one of those followed by a vendor syndrome."""
    text = " ".join(query.lower().split())
    if re.search(r"(?<!\w)-\d|\d\.\d", text):  # A negative errno or a version is no status.
        return []
    numbers = _NUMBER.findall(text)
    if status := _named(text):
        by_name = [Reading("a status", status)]
        has_vendor = numbers and numbers[-1] != str(status.code)
        return _with_vendor(by_name, numbers[-1]) if has_vendor else by_name
    if len(numbers) == 2:
        return _with_vendor(list(_as_status(numbers[0])), numbers[1])
    if len(numbers) != 1:
        return []
    as_status, as_vendor = list(_as_status(numbers[0])), list(_as_vendor(numbers[0]))
    if "vend" in text:
        return as_vendor
    known = [reading for reading in as_vendor if reading.status]
    return as_status + known or as_vendor


def setup_readings(query: str) -> list[tuple[str, str | None]]:
    """The (failure, errno) pairs that a query means. A verb may stand for its failure.

    A query with only a failure or only an errno gives every known pair that has it.
    """
    text = " ".join(query.lower().split())
    calls = {call: FAILURE_BY_VERB[verb] for call, verb in VERB_BY_CALL.items()}
    names = {**{failure: failure for failure in BY_FAILURE}, **calls, **FAILURE_BY_VERB}
    failure = next(
        (failure for name, failure in names.items() if re.search(rf"{name}(?![a-z])", text)), None
    )
    texts = (known for known in errnos.BY_TEXT if re.search(rf"\b{known}\b", text))
    errno = errnos.BY_TEXT.get(max(texts, key=len, default=""))
    if failure and not errno and (number := re.search(r"\b\d{1,3}\b", text)):
        if failure == "connect_rejected":  # Its number is the reason's code, and no errno.
            return [(failure, None)]
        errno = errnos.BY_NUMBER.get(int(number[0]))
    if failure and errno:
        return [(failure, errno)]
    pairs = [pair for pair in BY_ERRNO if failure in pair or errno in pair]
    return [(failure, None), *pairs] if failure else [*pairs]


def _named(text: str) -> Status | None:
    for word in re.findall(r"\w+", text):
        if status := BY_NAME.get(re.sub(r"^ibv?_wc_", "", word)):
            return status
    words = _NUMBER.sub("", text).strip(" ()/,:")
    for spelling in sorted(BY_SPELLING, key=len, reverse=True):
        if spelling in text:
            return BY_SPELLING[spelling]
    # Part of a spelling, such as "remote access", if only one status has it.
    partial = {
        status for spelling, status in BY_SPELLING.items() if len(words) > 2 and words in spelling
    }
    return partial.pop() if len(partial) == 1 else None


def _as_status(number: str) -> Iterator[Reading]:
    if number.isdecimal() and (status := BY_CODE.get(int(number))):
        yield Reading(f"status {status.code}, as nearly every program prints it", status)
    status = BY_SYNDROME.get(int(number, 16))
    if status and not (number.isdecimal() and status.code == int(number)):
        yield Reading(
            f"CQE syndrome {int(number, 16):#04x}, as in dumps, UCX and mlx5_core", status
        )


def _vendor_values(number: str) -> dict[int, str]:
    hex_value = int(number, 16)
    values = {hex_value: "in hex, as perftest, UCX, iSER and IPoIB print it"}
    if number.isdecimal() and int(number) != hex_value:
        values = {int(number): "in decimal, as NCCL and Open MPI print it", **values}
    fitting = {value: how for value, how in values.items() if value <= 0xFF}
    return fitting or values


def _as_vendor(number: str) -> Iterator[Reading]:
    for value, how in _vendor_values(number).items():
        statuses: list[Status | None] = [
            BY_NAME[name] for name, vendor in BY_PAIR if vendor == value
        ]
        for status in statuses or [None]:
            yield Reading(f"vendor syndrome {value:#04x}, {how}", status, value)


def _with_vendor(statuses: list[Reading], number: str) -> list[Reading]:
    """Pair each status with the vendor syndrome. If some pairs are known, return only those."""
    pairs = [
        Reading(f"{first.taken_as}; vendor syndrome {value:#04x}, {how}", first.status, value)
        for first in statuses
        for value, how in _vendor_values(number).items()
    ]
    known = [p for p in pairs if p.status and (p.status.name, p.vendor_syndrome) in BY_PAIR]
    return known or pairs
