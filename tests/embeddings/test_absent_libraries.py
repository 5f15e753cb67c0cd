"""An installation on a platform for which the models' libraries have no wheels."""

from claude_code_files import user
from transcripts import append

ABSENT = "import sys; sys.modules.update(dict.fromkeys(['onnxruntime', 'onnx', 'simsimd']))"


def test_all_else_works_and_it_says_why_meaning_is_absent(scratch):
    (site := scratch.home / "site").mkdir()
    (site / "sitecustomize.py").write_text(ABSENT)
    scratch.env |= {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    append(scratch.home / ".claude", 1, user(1, "Round the cart total"))
    assert "Fetch" not in scratch.run("setup", "--dry-run").stdout
    embed = scratch.run("embed")
    assert (embed.returncode, embed.stderr[:28]) == (1, "Search by meaning is absent:")
    found = scratch.json("search", "cart", "mode:semantic")
    assert found["total"] == 1
    assert "needs onnxruntime" in found["notice"]
    assert "needs onnxruntime" in scratch.run("doctor").stdout
