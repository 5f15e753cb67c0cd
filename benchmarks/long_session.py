"""`find_fix` beside one very long session, in which the error comes and goes all the time.

python benchmarks/long_session.py [--events 200000]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from bench import Product, seconds

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from claude_code_files import call, reply, result, user
from transcripts import append

ERROR = "ledger.py:3: error: the quokka ledger is unbalanced"


def turns(events):
    edit = {"file_path": "/work/ledger.py", "old_string": "a", "new_string": "b"}
    for n in range(1, events, 8):
        yield user(n, f"Balance account {n}")
        yield call(n + 1, "Bash", {"command": "pytest"})
        failure = result(n + 2, n + 1, f"Exit code 1\n{ERROR}")
        failure["message"]["content"][0]["is_error"] = True
        yield failure
        yield call(n + 3, "Edit", edit)
        yield result(n + 4, n + 3, "done")
        yield call(n + 5, "Bash", {"command": "pytest"})
        yield result(n + 6, n + 5, "3 passed")
        yield reply(n + 7, f"Account {n} was off because of rounding.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=200_000)
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder:
        product = Product(Path(folder, "home"), Path(folder, "data"))
        append(Path(folder, "home", ".claude"), 1, *turns(events))
        try:
            product.check(*product.ingest)
            with product.mcp() as client:
                said = client.call("find_fix", error=ERROR)
                assert "ledger.py" in said, said
                times = [seconds(client.call, "find_fix", error=ERROR) for _ in range(5)]
        finally:
            product.run(*product.stop)
    print(f"find_fix beside {events:,} events: at most {max(times):.2f} s")


if __name__ == "__main__":
    main()
