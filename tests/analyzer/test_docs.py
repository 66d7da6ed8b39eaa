"""The examples in the docs work as they stand."""

import re
from pathlib import Path

import yaml

from analyzer import DetectionConfig
from analyzer.config import LOOP_TYPES
from analyzer.diagnosis import KNOWN

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return re.findall(r"(?ms)^```\w*\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"))


def test_the_python_example_prints_what_the_page_shows(capsys):
    code, output = blocks("python-api.md")
    exec(code, {})
    assert capsys.readouterr().out == output


def test_the_example_settings_load():
    config = DetectionConfig.from_dict(yaml.safe_load(blocks("detection.md")[-1])["detection"])
    assert (config.break_after, config.overrides[2].budget.usd) == (6, 100)


def test_every_loop_type_cause_and_setting_is_on_the_page():
    page = (DOCS / "detection.md").read_text(encoding="utf-8")
    assert [name for name in (*LOOP_TYPES, *KNOWN, *DetectionConfig().as_dict()) if f"`{name}`" not in page] == []
