from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artbench import ArtbenchError
from artbench.protocol.recipes import Plateau, TrainingRecipe
from artbench.protocol.settings import as_texts, settable, with_settings
from artbench.regimes import REGIMES


@dataclass(frozen=True, kw_only=True)
class Later(TrainingRecipe):
    caption: str = ""
    width: Literal["half", "full"] | None = None


LATER = Later(**vars(REGIMES["ft"].recipe(lr=1e-4)))


def changed(given):
    return with_settings(LATER, as_texts(given), "later")


@pytest.mark.parametrize(
    ("pair", "value"),
    [
        ("image_size=336", 336),
        ("weight-decay=.05", 0.05),
        ("lr=1e-3", 0.001),
        ("flip=False", False),
        ("patience=none", None),
        ("lr_factors=0.5,2", (0.5, 2.0)),
        ("lr_factors=[0.5, 2]", (0.5, 2.0)),
        ("lr_factors=3", (3.0,)),
        ('plateau={"factor": 0.5, "patience": 1, "min_lr": 0}', Plateau(factor=0.5, patience=1, min_lr=0)),
        ("width=half", "half"),
        ('caption=a "{}", x=1', 'a "{}", x=1'),
        ("caption=none", "none"),
        ("caption=12", "12"),
    ],
)
def test_a_value_is_read_as_its_field_says(pair, value):
    read = getattr(changed([pair]), pair.partition("=")[0].replace("-", "_"))
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("image_size=8", "greater than or equal to 16"),
        ("image_size=22.5", "integer"),
        ("image_size=none", "integer"),
        ("warmup_epochs=true", "integer"),
        ("weight_decay=-1", "greater than or equal to 0"),
        ("weight_decay=nan", "finite"),
        ("lr=inf", "finite"),
        ("lr_factors=1,-1", "greater than 0"),
        ("lr_factors=[]", "at least 1"),
        ('plateau={"factor": 0.5}', r"required \(patience\)"),
        ("framing=stretch", "'crop', 'pad' or 'squash'"),
        ("framing", "KEY=VALUE"),
        ("framing=", "KEY=VALUE"),
        ("frameing=pad", "Did you mean 'framing'.*batch_size, caption, class_weights"),
        ("frozen=true", "another --regime"),
        (["weight_decay=1", "weight-decay=1"], "twice"),
    ],
)
def test_a_mistake_is_named(pairs, message):
    with pytest.raises(ArtbenchError, match=message):
        changed(pairs)


def test_python_values_may_be_numpys():
    recipe = changed({"lr": np.float32(0.1), "max_epochs": np.int64(3), "lr_factors": [np.float32(0.1)], "flip": False})
    assert (recipe.lr, recipe.max_epochs, recipe.lr_factors, recipe.flip) == (0.1, 3, (0.1,), False)


@pytest.mark.parametrize("name", REGIMES)
def test_every_field_of_every_regime_takes_its_own_value(name):
    recipe = REGIMES[name].recipe()
    own = {key: value for key, value in asdict(recipe).items() if key in settable(recipe)}
    assert with_settings(recipe, as_texts(own), name) == recipe


@given(st.sampled_from(settable(LATER)), st.text('0123456789.,-e[]{}":truenol ', min_size=1, max_size=8) | st.text())
def test_any_text_gives_a_message_or_a_value_that_can_be_set_again(key, text):
    try:
        recipe = changed({key: text})
    except ArtbenchError:
        return
    assert changed({key: asdict(recipe)[key]}) == recipe
