from pathlib import Path

import pytest

from xgrad._grading.grade import grade
from xgrad._results.grades import grades

EXAMPLES = Path(__file__).parents[2] / "examples" / "grading"
# Enough for plain loops on a busy machine.
PATIENT = 60.0


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def edited(tmp_path_factory):
    """Write the right submission with some pieces of its text replaced."""
    folder = tmp_path_factory.mktemp("submissions")

    def edited(name, *edits):
        text = (EXAMPLES / "right.py").read_text()
        for old, new in edits:
            assert text.count(old) == 1, old
            text = text.replace(old, new)
        (folder / f"{name}.py").write_text(text)
        return folder / f"{name}.py"

    return edited


@pytest.fixture(scope="session")
def graded():
    """Grade files, and return their grades by submission and class."""

    def graded(*files, timeout=PATIENT, **options):
        record = grade(files, timeout=timeout, **options)
        book = grades(record.results, record.manifest)
        return {name: {one.layer: one for one in its} for name, its in book.items()}

    return graded
