"""The errnos that verbs return, by Linux's numbers and by their texts in glibc and musl."""

import errno

_TEXTS = {
    "EPERM": ("Operation not permitted",),
    "ENOENT": ("No such file or directory",),
    "EINTR": ("Interrupted system call",),
    "EIO": ("Input/output error",),
    "ENXIO": ("No such device or address",),
    "EBADF": ("Bad file descriptor",),
    "EAGAIN": ("Resource temporarily unavailable",),
    "ENOMEM": ("Cannot allocate memory", "Out of memory"),
    "EACCES": ("Permission denied",),
    "EFAULT": ("Bad address",),
    "EBUSY": ("Device or resource busy",),
    "EEXIST": ("File exists",),
    "ENODEV": ("No such device",),
    "EINVAL": ("Invalid argument",),
    "EMFILE": ("Too many open files",),
    "ENOSPC": ("No space left on device",),
    "ENOSYS": ("Function not implemented",),
    "ENODATA": ("No data available",),
    "EPROTONOSUPPORT": ("Protocol not supported",),
    "EOPNOTSUPP": ("Operation not supported",),
    "EADDRINUSE": ("Address already in use", "Address in use"),
    "EADDRNOTAVAIL": ("Cannot assign requested address",),
    "ENETDOWN": ("Network is down",),
    "ENETUNREACH": ("Network is unreachable",),
    "ECONNRESET": ("Connection reset by peer",),
    "ETIMEDOUT": ("Connection timed out", "Operation timed out"),
    "ECONNREFUSED": ("Connection refused",),
    "EHOSTUNREACH": ("No route to host",),
    "EREMOTEIO": ("Remote I/O error",),
    "ECANCELED": ("Operation canceled",),
    "ENOKEY": ("Required key not available",),
    "EKEYREJECTED": ("Key was rejected by service",),
}

# Maps each text, and each name itself, in lower case to the name.
BY_TEXT = {text.lower(): name for name, texts in _TEXTS.items() for text in (name, *texts)}
# If a number has two names, the one in `_TEXTS` is used.
BY_NUMBER: dict[int, str] = {**errno.errorcode, **{getattr(errno, name): name for name in _TEXTS}}


def text_of(name: str) -> str | None:
    return _TEXTS[name][0] if name in _TEXTS else None
