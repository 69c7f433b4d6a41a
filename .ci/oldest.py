"""Prints constraints that pin each dependency of the product to the oldest version that we declare."""

import re
import tomllib
from pathlib import Path

PRODUCT_EXTRAS = ("transport", "gateway", "otel", "aws", "google", "redis", "testing")
project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [project["optional-dependencies"][name] for name in PRODUCT_EXTRAS]
for requirements in (project["dependencies"], *extras):
    for requirement in requirements:
        if bound := re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", requirement):
            print(f"{bound[1]}=={bound[2]}")
