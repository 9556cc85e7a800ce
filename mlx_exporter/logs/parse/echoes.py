"""Recognises repeats of an NCCL message, such as PyTorch prints after `Last error:`."""

import zlib
from itertools import islice

import msgspec

from mlx_exporter.logs.parse.limits import MAX_ECHO_DIGESTS, WINDOW_BYTES
from mlx_exporter.logs.parse.origin import wrapper_host
from mlx_exporter.logs.parse.records import Record


class Echoes(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The messages that a log has shown, as digests: an echo can come at any distance.

    A message whose host is not known is the same as that message from any host.
    """

    # By `sighting_key`. False after an echo alone: stdout is buffered, so the original may follow.
    has_original: dict[int, bool] = {}
    # By digest, the key of its first sighting on a known host.
    first_named: dict[int, int] = {}
    announced_at: int | None = None
    has_forgotten: bool = False

    def absorbs(self, report: Record, digest: int) -> bool:
        """Note a message, and tell whether its fault has been reported before."""
        host = wrapper_host(report.prefix)
        own = sighting_key(digest, host)
        for key in own, digest if host else self.first_named.get(digest, own):
            if key in self.has_original:
                if not report.is_original:
                    return True
                was_echoed, self.has_original[key] = not self.has_original[key], True
                return was_echoed
        announced = (
            self.announced_at is not None and report.offset - self.announced_at <= WINDOW_BYTES
        )
        # A message with neither mark had its prefix cut away; each of those is an error.
        if report.is_original or announced:
            self.has_original[own] = report.is_original
            if host:
                self.first_named.setdefault(digest, own)
            if len(self.has_original) > MAX_ECHO_DIGESTS:
                self._forget_oldest()
        return False

    def _forget_oldest(self) -> None:
        """Many at once: a dict gets slow when it loses its first key again and again."""
        kept = dict(islice(self.has_original.items(), MAX_ECHO_DIGESTS // 8, None))
        self.first_named = {digest: key for digest, key in self.first_named.items() if key in kept}
        self.has_original, self.has_forgotten = kept, True


def sighting_key(digest: int, host: str | None) -> int:
    return zlib.crc32(host.encode(), digest) if host else digest
