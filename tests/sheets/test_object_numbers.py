import random

import pytest

from artbench import ArtbenchError
from artbench.sheets.object_numbers import match_numbers
from artbench.sheets.workbooks import Number

VIEWS = [".jpg", "_front.jpg", "_001.tif", "_2.jpg", "_a.JPG", " (2).jpg", "-verso.jpg", "-01.jpg", "/a.jpg", "/2.jpg"]
OTHER_OBJECTS = ["2.jpg", "0_front.jpg", ".2.jpg", ".2_front.jpg", ".2/a.jpg", "a.jpg", ".a.jpg", ".ab.jpg", "-2.jpg"]
OTHER_OBJECTS += ["-a.jpg", " bis.jpg", "_1994.2.jpg", "/1994.1.2.jpg", "/1994.12.jpg", "/1994.1a_front.jpg"]


def test_a_number_gets_its_views_and_no_other_object_even_one_that_is_not_listed():
    views = [f"scans/1994.1{suffix}" for suffix in VIEWS]
    assert match_numbers(["1994.1"], views + [f"scans/1994.1{each}" for each in OTHER_OBJECTS]) == [sorted(views)]


@pytest.mark.parametrize(
    "expected",
    [
        {"1976/10": ["1976-10.jpg", "1976_10_001.jpg", "1976_10_back.jpg"], None: ["1976_10_2.jpg", "1976/10.jpg"]},
        {"SK-A-12": ["sk-a-12_2.jpg"], None: ["SK-A-12-2.jpg", "SK-A-12-B.jpg", "SK-A-120.jpg"]},
        {"1994.1": ["1994.1_2.jpg"], "1994.1.2": ["1994_1_2.jpg"]},
        {"1994.1": [], "1994/1": [], None: ["1994_1.jpg"]},
        {"7": ["007_front.jpg"], "70": ["70.jpg"], None: ["thumbs/70.jpg"]},
        {"1": [], "17": ["17/1.jpg"], "18": ["18/1.jpg"]},
        {"1": [], "17": ["1/17.jpg"], None: ["1/18.jpg"]},
        {"1": ["1/1.jpg"], "2": ["2/1.jpg"], "3": [], "17": ["17/1.jpg", "17/2.jpg", "17/3.jpg"]},
        {"1": ["0001/01.jpg"], "2": ["0002/01.jpg"], "3": [], None: ["0018/01.jpg", "0018/03.jpg"]},
        {"1": ["a1/1.jpg", "a2/1_back.jpg"], "2": ["a1/2.jpg"], None: [f"a1/{n}.jpg" for n in range(3, 200)]},
        {"vase": [], "": [], None: ["vase_blue.jpg"]},
    ],
)
def test_ways_of_writing_a_number(expected):
    numbers = [number for number in expected if number is not None]
    files = [file for each in expected.values() for file in each]
    assert match_numbers(numbers, files) == [expected[number] for number in numbers]


@pytest.mark.parametrize("seed", range(20))
def test_each_listed_object_gets_exactly_its_own_photographs(seed):
    chance = random.Random(seed)
    pieces = ["1", "2", "10", "12", "1a"]
    numbers = sorted({".".join(["1994", *chance.choices(pieces, k=chance.randint(1, 3))]) for _ in range(40)})
    own = {number: sorted(number + view for view in chance.sample(VIEWS, chance.randint(0, 3))) for number in numbers}
    listed = chance.sample(numbers, len(numbers) // 2)
    assert match_numbers(listed, [file for each in own.values() for file in each]) == [own[each] for each in listed]


@pytest.mark.parametrize("numbers", [[Number("1994.1")], ["1994.1", "1994.1"]])
def test_a_number_that_lost_its_zero_is_refused(numbers):
    with pytest.raises(ArtbenchError, match=r"1994\.1 or 1994\.10"):
        match_numbers(numbers, ["1994.1_front.jpg", "1994.10/a.jpg"])


def test_padded_views_in_folders_are_no_sign_of_lost_zeros():
    assert match_numbers([Number("1"), Number("2")], ["1/01.jpg", "2/01.jpg"]) == [["1/01.jpg"], ["2/01.jpg"]]
