"""A short soak. The benchmark has the long one."""

import pytest

from bench import soak


@pytest.mark.parametrize("fault", soak.FAULTS[1:])
def test_nothing_is_lost_or_left_and_each_failure_names_the_fault(tmp_path, fault):
    found, lost, left = soak.run(tmp_path, fault, 1500)
    assert (dict(found.wrong), lost, left) == ({}, 0, 0)
    assert found.explained
    assert found.saved
