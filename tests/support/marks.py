"""Marks for some of a test's cases."""

import pytest


def long_except(quick, cases):
    """Return the cases, with all that are not among `quick` left to `make test-long`."""
    assert all(case in cases for case in quick)
    return [case if case in quick else pytest.param(case, marks=pytest.mark.long) for case in cases]
