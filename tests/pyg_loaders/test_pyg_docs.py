"""The manual's examples that need PyG."""

import pytest

from doc_examples import page_name, pages_that_need, run_page


@pytest.mark.parametrize("page", pages_that_need("pyg"), ids=page_name)
def test_examples_work(page, tmp_path):
    run_page(page, tmp_path, ["pyg"])
