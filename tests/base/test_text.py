from fractions import Fraction
from math import floor

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from artbench.base.text import percent, points


def test_a_half_rounds_one_way_whatever_its_last_bits():
    assert {percent(share) for share in (np.nextafter(0.6435, 0), 1287 / 2000, np.nextafter(0.6435, 1))} == {"64.4%"}
    assert [points(gap, signed=True) for gap in (0.0125, -0.0125, -0.0001)] == ["+1.3", "-1.3", "+0.0"]
    assert (percent(0.8606, 2), percent(0.125, 0)) == ("86.06%", "13%")


@given(st.integers(0, 2000), st.sampled_from([2000, 4000, 2001]))
def test_points_agree_with_exact_arithmetic(hits, images):
    tenths = floor(Fraction(1000 * hits, images) + Fraction(1, 2))
    assert points(hits / images) == f"{tenths // 10}.{tenths % 10}"
