"""Reviews many hosts from what their exporters report. It does no I/O, and reads no clock.

An exporter judges its own host, and nothing here changes that verdict. This adds what takes several
hosts to see:

    kinds        which hosts are alike, and which card of one matches which card of another
    differences  the settings in which a host departs from most of its kind
    rails        cables that lead to the switch of another rail
    outages      links that fell together, and so are their switch's fault
    faults       each cause with its hosts, what keeps coming back, and what waits for someone
    traffic      the cause and the victims of a slow job

`review` puts them together.

What must always hold:

- The order of the hosts changes nothing.
- Without a clear majority, nobody is accused. A value that is unknown differs from nothing.
- Times are ages by each host's own clock, so the clocks need not agree.
- Time and memory grow with the number of hosts, and no faster.
"""
