"""Every page of the manual opens with an example, and its examples work. `doc_examples.py` says how to write one."""

import pytest

from doc_examples import PAGES, blocks, page_name, pages_that_need, run_page

WITHOUT_EXAMPLES = {"architecture.md", "benchmarks.md", "testing.md", "wit.md"}
# The first example, or the first file that it reads, starts by this line.
FIRST_SCREEN = 30


@pytest.mark.parametrize("page", [page for page in PAGES if page.name not in WITHOUT_EXAMPLES], ids=page_name)
def test_a_page_opens_with_an_example(page):
    steps = [block for block in blocks(page) if block.runs or "file" in block.marks]
    assert any(block.runs for block in steps)
    assert steps[0].line <= FIRST_SCREEN


@pytest.mark.parametrize("page", pages_that_need(None), ids=page_name)
def test_examples_work(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```sh\nfalse\ntrue\n```\n", "exit code 1"),
        ("```sh fails\ntrue\n```\n", "exit code 0"),
        ("```python\nassert 1 > 2, 'wrong'\n```\n", "wrong"),
        ("```python\nprint(12)\n```\n```text output\n1\n```\n", "it printed"),
        ("```sh\necho a; echo b\n```\n```text output\nb\na\n```\n", "it printed"),
        ("```sh\necho pip install numpy\n```\n", "must be marked no-run"),
        ("```sh norun\ntrue\n```\n", "unknown mark"),
        ("```sh needs=torch\ntrue\n```\n", "unknown requirement"),
    ],
)
def test_a_wrong_example_is_caught(tmp_path, text, error):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=error):
        run_page(tmp_path / "page.md", tmp_path)
