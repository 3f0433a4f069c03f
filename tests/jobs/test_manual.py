import re

from tests.jobs.driving import ROOT


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "jobs.md").read_text("utf-8"), re.DOTALL)
    exec("\n".join(examples), {})
    assert (tmp_path / "counts.csv").exists()
