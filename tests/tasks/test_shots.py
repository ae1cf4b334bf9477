import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from artbench.tasks.samples import Sample
from artbench.tasks.shots import with_shots
from artbench.tasks.table import Table


def table_of(counts):
    names = [(f"{label}/{number}", str(label)) for label, count in enumerate(counts) for number in range(count)]
    return Table([Sample(id=name, label=label, group=name) for name, label in names], "70/10/20")


@given(st.lists(st.integers(5, 60), min_size=2, max_size=5), st.integers(1, 30), st.integers(0, 4), st.integers(0, 9))
def test_each_class_gives_its_shots_or_all_that_it_has_and_no_image_changes_sides(counts, shots, number, seed):
    table = table_of(counts)
    whole = table.fold(number)
    few = with_shots(table, whole, shots, seed)
    available = np.bincount(np.delete(table.labels, whole.test))
    assert np.array_equal(np.bincount(table.labels[np.union1d(few.train, few.validation)]), available.clip(max=shots))
    assert np.array_equal(few.test, whole.test)
    assert set(few.train) <= set(whole.train) and len(set(table.labels[few.train])) == len(counts)
    assert len(few.validation) and set(few.validation) <= set(whole.validation if shots > 1 else few.train)


def test_the_seed_chooses_the_images_and_more_shots_add_to_them():
    table = table_of([100, 100])
    five, other, twenty = (with_shots(table, table.fold(0), *each) for each in [(5, 0), (5, 1), (20, 0)])
    assert [len(five.train), len(five.validation), len(twenty.train), len(twenty.validation)] == [8, 2, 32, 8]
    assert set(other.train) != set(five.train) < set(twenty.train)
