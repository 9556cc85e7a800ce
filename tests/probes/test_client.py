"""The client of a responder, with servers that answer badly."""

import asyncio

import pytest

from mlx_exporter.probes.client import ResponderClient, UnreachableError
from mlx_exporter.probes.protocol import Credentials, Finish, ShortAnswer
from tests.support.simulated_exporters import response, serving


def test_a_responder_that_dies_while_it_answers_has_not_refused():
    with serving(lambda _: response(b"{}")[:-1]) as (address,):
        client = ResponderClient(address, Credentials(b"a secret of good length"))
        with pytest.raises(UnreachableError, match=r"^its answer was cut off$"):
            asyncio.run(client.ask(Finish("0"), ShortAnswer, 60))
