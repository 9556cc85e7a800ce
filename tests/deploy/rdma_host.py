"""A real exporter on a synthetic host whose health a test can change."""

from tests.host.trees import add_card, write_files


class RdmaHost:
    def __init__(self, start_exporter, sysfs):
        self.cards = [add_card(sysfs, number) for number in range(2)]
        self.exporter = start_exporter(sysfs=sysfs)
        self.exporter.scrape()  # Growth counts from the first reading.

    def drop_link(self, card, times):
        """Once is a warning, and three times is critical."""
        write_files(self.cards[card], {"ports/1/counters/link_downed": times})
