"""Which messages can describe the same completion.

A completion passes through several layers, and each may print it once. A role is such a layer.
Roles are bits in plain integers because `enum.Flag` arithmetic would dominate a storm. They are
saved with a scanner's state, so never renumber one. Higher bits are nearer to the application.
"""

ALONE = 0  # Nothing else prints this completion.
KERNEL_STATUS = 1 << 0
KERNEL_DUMP = 1 << 1
KERNEL_DEBUG = 1 << 2
ANY_DRIVER = 1 << 3  # Printed alike for the kernel's queue pairs and for applications'.
PROVIDER = 1 << 4
KERNEL_CONSUMER = 1 << 5
LIBFABRIC = 1 << 6
LIBFABRIC_USER = 1 << 7
MVAPICH_PRELUDE = 1 << 8
MVAPICH = 1 << 9
APPLICATION = 1 << 10
# A line of an unknown program, which could be from any layer. In a merge, the other line's role and
# producer are kept.
UNKNOWN = 1 << 11
ALL = 2 * UNKNOWN - 1

KERNEL = KERNEL_STATUS | KERNEL_DUMP | KERNEL_DEBUG | KERNEL_CONSUMER

# One completion can be printed once by each role of a stack.
_STACKS = (
    (KERNEL_STATUS, KERNEL_DUMP, KERNEL_DEBUG, KERNEL_CONSUMER),
    (ANY_DRIVER, KERNEL_CONSUMER),
    *(
        (driver, *above)
        for driver in (ANY_DRIVER, PROVIDER)
        for above in ((APPLICATION,), (LIBFABRIC, LIBFABRIC_USER), (MVAPICH_PRELUDE, MVAPICH))
    ),
)


def partners(role: int) -> int:
    """The roles that may repeat what `role` printed."""
    if role == UNKNOWN:
        return ALL
    others = {other for stack in _STACKS if role in stack for other in stack}
    return sum(others - {role}) | (role and UNKNOWN)
