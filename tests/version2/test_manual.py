"""Every example in the manual of ivkit 0.2 (commit 560e1b0) still runs. `manual/` holds them: never edit it."""

from pathlib import Path

import pytest
from manual import run_examples


@pytest.mark.parametrize("page", sorted(Path(__file__).with_name("manual").iterdir()), ids=lambda page: page.name)
def test_examples_still_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)
