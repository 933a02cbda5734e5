"""The reference tables of docs/settings.md match the schema."""

import re
from dataclasses import MISSING
from pathlib import Path

from mpi_es.config.fields import format_flag
from mpi_es.config.schema import SETTINGS

REFERENCE = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| `(--[a-z0-9-]+) ?([^`]*)`.*? \|(.*?)\| ", REFERENCE, re.MULTILINE)


def test_every_flag_has_exactly_one_row():
    assert sorted(row[0] for row in ROWS) == sorted(map(format_flag, SETTINGS))


def test_each_row_shows_the_metavar_and_the_default():
    for flag, arguments, default_cell in ROWS:
        entry = SETTINGS[flag[2:].replace("-", "_")]
        value_type, default_text = entry.metadata["value_type"], default_cell.strip(" `")
        assert arguments.replace("\\|", "|") == value_type.metavar + " ..." * value_type.is_list, (
            flag
        )
        if entry.default in (None, (), MISSING):
            assert not default_text, flag
        else:
            assert value_type.parse(default_text) == entry.default, flag
