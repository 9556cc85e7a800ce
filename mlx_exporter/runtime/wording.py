"""Wording that the terminal, the status page and the survey file share."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Escape control characters, marks that reverse text, and bytes that are not UTF-8."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def span(seconds: float) -> str:
    """A duration as the configuration writes it, rounded to a whole unit: `45s`, `4m`, `12h`."""
    if seconds < 60:
        return f"{max(seconds, 0):.0f}s"
    if seconds > 2 * 86400:
        return f"{seconds / 86400:.0f}d"
    return (
        f"{seconds / 60:.0f}m" if seconds < 7200 and seconds != 3600 else f"{seconds / 3600:.0f}h"
    )
