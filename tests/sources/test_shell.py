"""The files that a shell command deletes or renames."""

import pytest

from aggregator.adapter.calls import shell_tool


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("rm -f a.py 'b c.py' 2>/dev/null", "delete /w/a.py, delete /w/b c.py"),
        ("cd src && git rm -q a.py && make", "delete /w/src/a.py"),
        ("git mv a.py b.py", "delete /w/a.py, rename /w/b.py"),
        ("mv a.py lib/ # rm b", "delete /w/a.py, rename /w/lib/a.py"),
        ("git mv src/a.py .", "delete /w/src/a.py, rename /w/a.py"),
        ("mv old new", "delete /w/old, rename /w/new"),
        ("rm *.pyc $OUT \\\n a.py", "delete /w/a.py"),
        ("git rm --cached a.py; git mv -n a b", ""),
        ("echo 'x; rm a.py' && docker rm web && git commit -m \"a\nrm b\"", ""),
        ("cat > s.sh <<'EOF'\nrm a.py\nEOF\nrm b.py", "delete /w/b.py"),
        ("make || rm a.py; if x; then\nrm b.py\nfi", ""),
        ("cd $DIR && rm a.py /w/b.py", "delete /w/b.py"),
        ("rm -rf /tmp/scratch", ""),
    ],
)
def test_only_what_the_words_settle_is_named(command, expected):
    files = shell_tool("sh", command, "/w").files
    assert ", ".join(f"{file.action} {file.path}" for file in files) == expected
