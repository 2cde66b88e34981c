"""Reading the shipped files."""

import json
import re

from tests.needs import ROOT


def ndjson(relative):
    return list(map(json.loads, (ROOT / relative).read_text().splitlines()))


def lucene_fields(query):
    return set(re.findall(r"([@\w.]+):", query))
