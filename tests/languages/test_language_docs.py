"""The manual's examples that build a plugin, the guide among them."""

import pytest

from doc_examples import page_name, pages_that_need, run_page
from toolchains import LANGUAGES

CASES = [
    pytest.param(page, language, id=f"{page_name(page)}-{language}")
    for language in LANGUAGES
    for page in pages_that_need(language)
]


@pytest.mark.parametrize(("page", "language"), CASES)
def test_examples_work(page, language, tmp_path):
    run_page(page, tmp_path, [language])
