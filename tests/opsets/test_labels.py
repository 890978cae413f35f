"""Models whose opset label was changed without converting them."""

import numpy as np
import pytest

from tests.support.models import floats, run_model
from tests.verify.jobs import INFER, Jobs

AT_11 = "g (float[N, 2, 3] x) => (float[1, N, 2, 3] y) { s = Softmax(x) y = Unsqueeze<axes = [0]>(s) }"


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)


@pytest.mark.parametrize("target", [{}, {"opset": 11}, {"opset": {"min": 12}}], ids=str)
def test_assume_converts_from_the_real_opset(jobs, target):
    assert jobs.run(AT_11, {"type": "convert_opset", "assume": 11, **target}, INFER, opset=13).level == "numeric"
    feed = {"x": floats(2, 2, 3)}
    np.testing.assert_allclose(run_model(jobs.output, feed)[0], run_model(jobs.file(AT_11, opset=11), feed)[0], 1e-5)


def test_a_model_that_looks_mislabelled_gets_the_hint(jobs):
    error = jobs.refused(AT_11, {"type": "convert_opset", "opset": 17}, opset=13, code="invalid_model")
    assert "has no attribute 'axes'" in error.message and "`assume: 12`" in error.message
    assert "`assume: 12`" in jobs.run(AT_11, {"type": "set_metadata", "doc_string": "x"}, opset=13).warnings[-1]


def test_an_opset_at_which_the_nodes_are_malformed_cannot_be_assumed(jobs):
    error = jobs.refused(AT_11, {"type": "convert_opset", "assume": 14}, opset=11, code="invalid_pipeline")
    assert "cannot be assumed to be at opset 14" in error.message
