"""The exposition formats that a client can ask for."""

from types import SimpleNamespace

import pytest
from prometheus_client import parser
from prometheus_client.exposition import choose_encoder
from prometheus_client.openmetrics import parser as openmetrics_parser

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


def scrape_of(*families):
    return SimpleNamespace(collect=lambda: families)


def test_each_client_gets_the_format_that_it_asks_for(tmp_path, start_exporter):
    device = add_device(tmp_path, "mlx5_0", {"ports/1/counters/symbol_error": 0})
    exporter = start_exporter(sysfs=tmp_path)

    for count, accept in enumerate(FORMATS):
        write_files(device, {"ports/1/counters/symbol_error": count})
        response = exporter.get("/metrics", {"Accept": accept})

        encode, content_type = choose_encoder(accept)
        labels = {"device": "mlx5_0", "port": "1"}
        own = encode(scrape_of(family("mlx_port_symbol_error_total", "", [(labels, count)])))
        assert own.splitlines()[2] in response.body.splitlines()
        assert response.body.endswith(b"# EOF\n") == ("openmetrics" in accept)
        assert response.headers["Content-Type"] == content_type


@pytest.mark.parametrize(
    ("accept", "syntax"), [("", parser), ("application/openmetrics-text", openmetrics_parser)]
)
def test_untrusted_label_text_stays_inside_its_label(tmp_path, start_exporter, accept, syntax):
    text = 'a"} 1\nmlx_forged 1\n# EOF\n\\ 100% é'
    device = add_device(tmp_path, "mlx5_0", {"ports/1/counters/symbol_error": 0})
    (device / "board_id").write_text(text)

    body = start_exporter(sysfs=tmp_path).get("/metrics", {"Accept": accept}).body

    found = {each.name: each for each in syntax.text_string_to_metric_families(body.decode())}
    assert found["mlx_device_info"].samples[0].labels["board_id"] == text
    assert "mlx_forged" not in found
