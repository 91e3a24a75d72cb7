"""Fixtures for a test file whose tests share one fake provider. They take the place of those in conftest.py:

fake = shared_fake()
bridge = shared_bridge()
"""

from collections.abc import Iterable
from pathlib import Path

import pytest

from fake_provider import FakeProvider
from harness import Bridge, provider
from harness.objects import Json


def shared_fake(**types: Json):
    """`types` are further resource types."""

    @pytest.fixture(scope="module")
    def fake():
        with FakeProvider() as installed:
            if types:
                installed.add_types(**types)
            yield installed

    return fake


def shared_bridge(*controller_flags: str, plugins: Iterable[Path] = ()):
    """A sidecar and a controller that serve the Things of the file's `fake`."""

    @pytest.fixture(scope="module")
    def bridge(binary, plane, fake):
        with Bridge(plane, [fake.plugins, *plugins]) as running:
            running.start(*controller_flags)
            plane.install(provider("fake", "1.0.0", resources=["fake_thing"]), "Thing")
            yield running

    return bridge
