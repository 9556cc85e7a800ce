"""Reads the alerts' entries from the runbooks."""

import re

from mlx_exporter.cli import shipped

_ENTRY = re.compile(r"^### (Mlx\w+)\n(.*?)(?=^#|\Z)", re.MULTILINE | re.DOTALL)
_PART = re.compile(r"^- \*\*(\w+):\*\* (.*(?:\n  .*)*)", re.MULTILINE)
_LINK = re.compile(r"\[([^]]+)\]\(([^)]+)\)")


def entries() -> dict[str, dict[str, str]]:
    """By alert, and then by part: Meaning, Impact, Diagnose and Remedy."""
    text = (shipped.FOLDER / "runbooks.md").read_text("utf-8")
    by_anchor = {
        f"#{name.lower()}": name for name in re.findall(r"^### (\w+)$", text, re.MULTILINE)
    }

    def unlinked(link: re.Match[str]) -> str:
        words, target = link[1], link[2]
        if name := by_anchor.get(target):
            command = f"`mlx-exporter explain {name}`"
            return command if words == name else f"{words} ({command})"
        return f"{words} ({target.removeprefix('../')})"

    return {
        alert: {
            part: _LINK.sub(unlinked, " ".join(lines.split()))
            for part, lines in _PART.findall(body)
        }
        for alert, body in _ENTRY.findall(text)
    }
