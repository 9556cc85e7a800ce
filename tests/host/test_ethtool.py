"""An old kernel can write more statistics than were asked for. tests/lab has the real call."""

import ctypes
import fcntl
import struct

from mlx_exporter.host.ethtool import read_statistics


def test_a_list_that_grows_between_calls_overruns_nothing_and_is_read_again(monkeypatch):
    sizes = iter([2, 20_000, 20_000, 20_000, 20_000, 20_000])

    def old_kernel(_socket, _request, interface):
        """Writes as many entries as there are, whatever it was asked for."""
        (address,) = struct.unpack_from("P", interface, 16)
        command, count = ctypes.c_uint32.from_address(address).value, next(sizes)
        answer = {
            0x37: struct.pack("=IIQI", command, 0, 2, count),
            0x1B: struct.pack("=III", command, 1, count)
            + b"".join((b"s%d" % n).ljust(32, b"\0") for n in range(count)),
            0x1D: struct.pack(f"=II{count}Q", command, count, *range(count)),
        }[command]
        ctypes.memmove(address, answer, len(answer))

    monkeypatch.setattr(fcntl, "ioctl", old_kernel)

    assert read_statistics("eth0") == {f"s{number}": number for number in range(20_000)}
