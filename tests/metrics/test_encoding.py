"""Whatever was scraped before, the text is what prometheus-client would write."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.exposition import choose_encoder

from mlx_exporter.metrics.encoding import Encoder
from mlx_exporter.metrics.families import family
from tests.host.trees import add_device, write_files

FORMATS = [
    "",
    "application/openmetrics-text",
    *(
        f"{kind};version=1.0.0;escaping={escaping}"
        for kind in ("text/plain", "application/openmetrics-text")
        for escaping in ("allow-utf-8", "underscores", "dots", "values")
    ),
]
AWKWARD = st.sampled_from(["a", "100% %s %(x)d", 'b "c" \\ 1', "\n# EOF\n", "é\r\x0b\u2028 2"])
LABELS = st.dictionaries(st.sampled_from(["device", "pci_address"]), AWKWARD)
VALUES = st.floats() | st.integers(0, 2**66) | st.booleans()
FAMILIES = st.builds(
    family,
    st.sampled_from(["mlx_a", "mlx_a_total", "mlx_b"]),
    AWKWARD,
    st.lists(st.tuples(LABELS, VALUES), max_size=2),
)


def scrape_of(*families):
    return SimpleNamespace(collect=lambda: families)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.lists(FAMILIES, max_size=3), min_size=1, max_size=4))
def test_every_format_is_the_librarys(scrapes):
    for accept in FORMATS:
        encode, _ = choose_encoder(accept)
        encoder = Encoder(encode)
        for families in scrapes * 2:
            assert encoder.encode(scrape_of(*families)) == encode(scrape_of(*families))


@pytest.mark.parametrize(
    ("later", "is_written_anew"),
    [
        (family("mlx_a", "A.", [({"device": "x"}, 2)]), False),
        (family("mlx_a", "A.", [({"device": "y"}, 1)]), True),
        (family("mlx_a", "B.", [({"device": "x"}, 1)]), True),
        (family("mlx_a_total", "A.", [({"device": "x"}, 1)]), True),
    ],
)
def test_only_a_change_of_values_spares_the_library(later, is_written_anew):
    encode, calls = choose_encoder("")[0], []
    encoder = Encoder(lambda scrape: calls.append(scrape) or encode(scrape))
    encoder.encode(scrape_of(family("mlx_a", "A.", [({"device": "x"}, 1)])))
    calls.clear()

    assert encoder.encode(scrape_of(later)) == encode(scrape_of(later))
    assert bool(calls) == is_written_anew


def test_clients_that_take_turns_each_get_their_format_and_fresh_values(tmp_path, start_exporter):
    device = add_device(tmp_path, "mlx5_0", {"ports/1/counters/symbol_error": 0})
    exporter = start_exporter(sysfs=tmp_path)

    for count, accept in enumerate(FORMATS * 2):
        write_files(device, {"ports/1/counters/symbol_error": count})
        response = exporter.get("/metrics", {"Accept": accept})

        encode, content_type = choose_encoder(accept)
        labels = {"device": "mlx5_0", "port": "1"}
        own = encode(scrape_of(family("mlx_port_symbol_error_total", "", [(labels, count)])))
        assert own.splitlines()[2] in response.body.splitlines()
        assert response.body.endswith(b"# EOF\n") == ("openmetrics" in accept)
        assert response.headers["Content-Type"] == content_type
