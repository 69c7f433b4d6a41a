from pathlib import Path

from codexbridge.testing.suite import provider_suite
from examples.custom_provider.parrot import PARROT

test_parrot = provider_suite(PARROT, Path(__file__).parent / "captures")
