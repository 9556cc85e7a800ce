"""Tells a line that only quotes a message from one that reports it.

People and scripts search logs for errors, and their searches are logged too. Quotation marks alone
decide nothing, since JSON, logfmt and Python put them around real errors. What comes before the
opening mark does:

    + grep -q 'Failed status 12: wr_id 1 syndrom 0x81' job.log       a quotation
    PASS: no "Failed status 12: wr_id 1 syndrom 0x81"                a quotation
    level=error msg="Failed status 12: wr_id 1 syndrom 0x81"         an error

A line that fits no rule here is an error.
"""

import re
from functools import lru_cache

# How much of the text before a message is looked at, and before its opening mark.
_REACH = 1000
_LEAD_REACH = 200
_MAX_DEPTH = 4
# The lines of a storm differ mostly in their numbers, so without those they share a cached answer.
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")

_STRING = r"""(?:\\*+'[^']*+'|\\*+"[^"]*+")"""
# Where a program's own text begins, behind any wrapper or time.
_LINE_START = r"(?:^|[:\]]|\dZ|:\d\d[.,\d]*+|std\w{3} F|- -|pid=[^)]{1,40}+\)|MESSAGE=)\s*+"
# A sign is no diff's before one space, as in a list, or before a number or an errno.
_DIFF_SIGN = rf"{_LINE_START}[+-](?! (?!\s)|\d|E[A-Z]++\b)\s*+"
# A traceback indents its statements.
_INDENT = r"(?:(?<![A-Za-z]{2})(?<!\s)\s{4,}+|^\t++)"

_find_command = re.compile(
    # A shell's trace, in which PS4 may put a time, or the script's name and line.
    rf"{_LINE_START}\++(?: (?:[^\s\d+-]|\d\d:\d\d:|\d{{4}}-|\d{{10}})"
    r"|[(\[]?[A-Za-z./][\w./-]{0,200}+:\d++(?:[>)\]]|: ))"
    # sudo, audit, cron, Ansible and snoopy.
    r"|COMMAND=|type=(?:EXECVE|PROCTITLE|USER_CMD)|\bargc=\d|proctitle=|\) CMD(?:END)? \("
    r"|Invoked with \w++=|filename:\S++\]: "
    # ps and systemd show a search's arguments without their marks.
    r"""|(?<![\w.-])[a-z]{0,3}grep (?!fail|exit|return|found|output|result)[^'"|;)]*+$"""
    # A tool with its options, as a shell or Python writes them, and an argument that is still open.
    r"|\b(?:[a-z]{0,3}grep|rg|[gm]?awk|sed|perl|echo|printf|logger)"
    rf"""(?:\\*+['"],)?(?>(?:[\s,]++(?:-[\w=-]++|\d++|{_STRING})){{0,12}})"""
    r"""[\s,]++\$?\\*+(?:'[^']*+|"[^"]*+)$""",
    re.ASCII,
).search

# Each depth of escaping is a mark of its own. An apostrophe is none.
_find_marks = re.compile(r"""\\++['"]|["`]|'(?!(?<=\w')(?:s|t|d|m|re|ll|ve)\b)""").finditer
# Each of these ends where a quotation opens.
_A_SEARCH = (
    r"(?i:(?<![a-z])(?:no|not|never|without|see|e\.g\.|zero|(?:absence|occurrences?|count|sign) of"
    r"|(?:search|look|wait|check|watch|scan|grep|test)\w*+(?: \S++){0,3}? for"
    r"|(?:not|n't|never) (?:find|found|see|seen|contain|match)"
    r"|no (?:\w++ ){1,2}(?:of|for|with|like)|match(?:ing)?|containing"
    r"|expect(?:ed|ing)?|ignor(?:e|ing)"
    r"|patterns?|regexp?s?|query|grep|filters?|keywords?|signatures?))"
    rf"""(?:\\*+['"])?\s*+[:=]?\s*+[\[(]?(?>(?:{_STRING},\s*+)*)"""
    r"""|\b(?:PASS(?:ED)?|ok \d++(?= -)|\[\s*+OK\s*+)(?:[:\] ][^'"]*+)|(?:\|[=~]|[=!]~|==|!=) ?"""
    # What is typed at a prompt. A background job's error can follow one too, but has no marks.
    rf"""|(?:^\s*+\$|@[\w.-]++[: ][^@$#]{{0,60}}+[$#]) (?>(?:[^'"]|{_STRING})+)"""
)
_SOURCE_CODE = (
    r"(?:\b(?:raise|throw|throw new) [\w:.]++\("
    r"|\b(?:\w*print(?:f|ln)?|perror|panic|assert\w*+|re\.\w++|pytest\.\w++|warnings\.warn"
    r"|(?i:log(?:ger|ging)?)[._]\w++)!?\("
    rf"|(?:{_INDENT}|{_DIFF_SIGN})(?:(?:if|elif|while|assert|return|yield|with|for|const) "
    r"|(?:await )?[\w.]*?\b(?:[a-z_]\w*+|[A-Z_]++)\("
    # gRPC indents the `details` of a real error.
    r"|(?!details|debug_error|error )[\w.]++(?:\[[^\]]*+\])? \+?= ))"
    rf"""(?>(?:[^'"]|{_STRING})*)|<< |\s{{4}}[rf]{{1,2}}|{_DIFF_SIGN}|\s[rf]?(?:"{{2}}|'')"""
)
_opens_a_quotation = re.compile(rf"(?:{_A_SEARCH}|{_SOURCE_CODE})[rfb]?$", re.ASCII).search
# What follows the closing mark of a message that was looked for.
_was_looked_for = re.compile(
    r"\}?\s*+(?:[:=]|->|-)?\s*+(?:0(?![\w.])|(?:(?:was |is )?not (?:found|seen|present|in)|absent"
    r"|(?:found|seen|matched|occurred) 0|no match(?:es)?|no such file|passed)\b)",
    re.ASCII | re.IGNORECASE,
).match
# A check that says so without any marks, and the name of a test's case.
_is_denied = re.compile(
    r"\b(?:PASS(?:ED)?|OK)\W++(?:\S++ ){0,3}no |(?:^|[:\]] )\s*+[Nn]o $"
    r"|::test_\w++\[(?>(?:[^\[\]]|\[[^\]]*+\])*)$",
    re.ASCII,
).search
# nccl-tests, ucx_info and TAP begin their lines with `#`, so that is a comment only among source:
# after an indent, a diff's sign, or the line's number as grep, a compiler or IPython shows it.
_is_a_comment = re.compile(
    rf"(?:{_INDENT}(?:[^#]{{1,120}}+(?<=  ))?|{_DIFF_SIGN}"
    r"|(?:\.(?:py|sh):\d++:|\d \||-> \d++)\s*+)# (?!\d)"
    rf"|(?:{_LINE_START}|{_INDENT}|{_DIFF_SIGN}|(?:[;{{]|\d \|)\s++)/[/*] ",
    re.ASCII,
).search
# A setting whose value is the message. In `pattern=ring failed: ...` the value ends before it.
_is_a_setting = re.compile(
    rf"{_LINE_START}(?:(?:export|readonly|declare -\w++) [A-Z\d_]++="
    r"|[+-]?(?:[A-Z\d]++_){0,4}(?:PATTERN|REGEX|GREP|SEARCH|KEYWORD|SIGNATURE|EXPECT|IGNORE)\w*+=)"
    r"(?!\d++\s)[^=]*+$|(?:pattern|regexp?)s?(?:=|: )(?:[A-Z][^a-z=]*+)?$",
    re.ASCII,
).search
# Every rule above needs one of these, and few real errors have any before them.
_may_be_quoted = re.compile(
    r"""['"`]|grep |[Nn]o |::test|CMD|COMMAND|argc=|proctitle|Invoked|filename:"""
    r"|\+\D|# |/[/*] |[A-Z]=|pattern|regex"
).search


def is_quoted(text: str, start: int, begins: int, ends: int) -> bool:
    """Whether the message at `text[begins:ends]` is only quoted, by the text from `start` on."""
    before = text[start if begins - start < _REACH else begins - _REACH : begins]
    is_quotation, marks = _read_lead(before.encode().translate(_DIGITS_AS_ZERO))
    for mark in marks:
        closed = text.find(mark, ends, ends + _REACH)
        if closed >= 0 and _was_looked_for(text, closed + len(mark)):
            return True
    return is_quotation


@lru_cache(maxsize=256)
def _read_lead(lead: bytes) -> tuple[bool, tuple[str, ...]]:
    """Whether the text before a message makes it a quotation, and the marks that are open."""
    if not _may_be_quoted(text := lead.decode()):
        return False, ()
    marks = _open_marks(text)
    is_quotation = (
        _find_command(text)
        or _is_denied(text)
        or _is_a_comment(text)
        or _is_a_setting(text)
        or any(_opens_a_quotation(text[max(at - _LEAD_REACH, 0) : at]) for _, at in marks)
    )
    return bool(is_quotation), tuple(mark for mark, _ in marks)


def ends_in_an_argument(text: str) -> bool:
    """Whether a text ends inside a command's quoted argument, where `\\n` begins no line."""
    command = _may_be_quoted(text) and _find_command(text)
    return bool(command and _open_marks(text[command.start() :]))


def _open_marks(text: str) -> list[tuple[str, int]]:
    """The quotation marks that are still open at the end of a text, with their places."""
    opened: list[tuple[str, int]] = []
    for match in _find_marks(text):
        marks = [mark for mark, _ in opened]
        if match[0] in marks:
            del opened[marks.index(match[0]) :]
        elif len(opened) < _MAX_DEPTH:
            opened.append((match[0], match.start()))
    return opened
