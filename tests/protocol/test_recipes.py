"""A released protocol never changes."""

import io
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

from artbench.base.digests import digest_of
from artbench.images.decoding import decode
from artbench.protocol.recipes import TUNING_FACTORS, TrainingRecipe
from artbench.regimes import REGIMES
from artbench.results.schema import RecipeRecord


def test_the_recipes_of_protocol_1_are_the_released_ones():
    stored = {name: RecipeRecord.of(REGIMES[name].recipe(1)).model_dump() for name in ("ots", "ft", "scratch", "probe")}
    assert digest_of([stored, TUNING_FACTORS])[:16] == "7b64aea9f610f231"


def test_the_preprocessing_is_the_released_one():
    file = io.BytesIO()
    Image.fromarray((np.arange(60 * 90 * 3).reshape(60, 90, 3) ** 2 // 997 % 256).astype(np.uint8)).save(file, "PNG")
    diagonal = decode(file.getvalue(), [24]).pixels[0][range(0, 24, 4), range(0, 24, 4), 0]
    assert diagonal.tolist() == pytest.approx([57, 79, 170, 166, 122, 122], abs=1)


def test_a_new_field_changes_a_name_and_a_record_only_where_it_is_used():
    @dataclass(frozen=True, kw_only=True)
    class Later(TrainingRecipe):
        mixup: float = 0.0

    today = REGIMES["ots"].recipe()
    assert Later(**vars(today)).settings() == today.settings()
    assert RecipeRecord.of(Later(**vars(today), mixup=0.2)).departures_from(today) == ["mixup is 0.2, not None"]
