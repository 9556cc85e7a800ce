"""How much evidence it takes to blame a switch or a host.

The alert rules, `postmortem` and `sweep` all read these numbers, so they give one answer.
"""

# Links that fall together are an outage of their switch or rail, and no fault of their hosts, once
# they are on this many hosts. Among a thousand hosts, two cables can fail together by chance.
OUTAGE_HOSTS = 3
# Fewer hosts are enough if each of them lost several links to the same switch.
OUTAGE_HOSTS_WITH_SEVERAL_LINKS = 2
# Where a post-mortem has only timeouts and no lost links, it takes this many hosts, because one
# host's victims and their own victims can be three.
OUTAGE_HOSTS_BY_TIMEOUTS = 4
# A sweep tests every adapter of a rail, and reports the rail only if no test passes. With that
# evidence two hosts are enough, and a sweep may have no more.
RAIL_OUTAGE_HOSTS_IN_SWEEP = 2
# This many links of one device name are an outage even if they lead to different switches.
OUTAGE_LINKS_ACROSS_SWITCHES = 6
# Links fall together if they fall within this time. The rules see a drop only at the next scrape
# and evaluation, so they allow more than a post-mortem, which has the times in the logs.
TOGETHER_SECONDS_IN_RULES, TOGETHER_SECONDS_IN_LOGS = 120, 60

# A host is a suspect once the requests of this many other hosts to it time out. In a ring, a host
# has only two neighbours.
ACCUSERS = 2
# A sweep blames an adapter or a path after this many failed tests. For an adapter, each must have
# had another partner, or there must be ACCUSERS partners if the rail has no more. A sweep runs
# hundreds of tests: if 1% of sound pairs fail, two failures would blame a sound adapter in one
# sweep of ten.
FAILURES_IN_SWEEP = 3

# It takes this many hosts with the same cards to make a model, and like links to make a rail.
ALIKE_BY_DESIGN = 3
# In a large fleet it takes the first share of like hosts. Where machines do not tell their model,
# one that lacks more than the second share of the cards, and more than one, is another model.
BY_DESIGN_SHARE, MISSING_SHARE = 1 / 100, 1 / 4
# It takes this share if they lack no more than that, and are otherwise alike.
NEARLY_FULL_BY_DESIGN_SHARE = 1 / 10
# A link is returning with this many episodes in 30 days, or with two if the fault itself came back.
RETURNING_EPISODES = 3
# A host is worth a look once the requests of this many failed jobs timed out on it in 30 days.
JOBS_THAT_NAME_A_HOST = 3
# A value is odd if at least the first share of like hosts agree on another, and it is on one host
# or on at most the second share.
USUAL_SHARE, ODD_SHARE = 2 / 3, 1 / 4
# A version that is on more than this share of them, and on more than two, is an upgrade under way.
STRAGGLER_SHARE, STRAGGLERS = 1 / 10, 2


def is_odd(hosts: int, usual_hosts: int, all_hosts: int) -> bool:
    return usual_hosts >= USUAL_SHARE * all_hosts and hosts <= max(ODD_SHARE * all_hosts, 1)


def is_rolling_upgrade(hosts: int, all_hosts: int) -> bool:
    return hosts > max(STRAGGLER_SHARE * all_hosts, STRAGGLERS)
