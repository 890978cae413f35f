"""A seeded sample of the standard's node tests, one of each operator for each target."""

import itertools
import random

import pytest

import onnxmill
from onnxmill.opsets.reviewed import NO_OLDER_FORM
from tests.support.node_tests import convert_with_onnxmill, judge, node_tests

PARTLY_EXPRESSIBLE = {"AveragePool", "BitCast", "Equal", "RoiAlign"}


def sample(seed):
    chooser, tests = random.Random(seed), sorted(node_tests(), key=lambda test: test.operator)
    for _, group in itertools.groupby(tests, lambda test: test.operator):
        yield chooser.choice(list(group))


@pytest.mark.parametrize("target", [11, 13, 17, 21])
def test_a_node_test_of_each_operator_passes_at_the_target(target):
    verdicts = {}
    for test in sample(seed=target):
        try:
            verdicts[test.name] = judge(test, convert_with_onnxmill(test.model, target), target)
        except onnxmill.Error as error:
            is_expected = test.operator in {*NO_OLDER_FORM, *PARTLY_EXPRESSIBLE}
            verdicts[test.name] = "refused" if is_expected else error.message
    assert {
        name: verdict for name, verdict in verdicts.items() if verdict not in ("right", "refused", "unjudged")
    } == {}
    assert list(verdicts.values()).count("right") >= 0.9 * len(verdicts)
