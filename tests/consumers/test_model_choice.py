import pytest

from consumers.model_choice import ModelChoice
from stream_nb import ComplementNB, MultinomialNB
from stream_nb.errors import OptionError
from stream_nb.model import Model
from stream_nb.options import Options


@pytest.mark.filterwarnings("ignore:alpha too small")
@pytest.mark.parametrize(
    ("preset", "given", "stored"),
    [
        (MultinomialNB, {"alpha": 0}, {"smoothing": 0}),
        (MultinomialNB, {"alpha": 0, "force_alpha": False}, {"smoothing": 0}),
        (ComplementNB, {"class_prior": [0.2, 0.8]}, {"smoothing": 1, "prior": "uniform"}),
    ],
)
def test_a_model_stored_by_0_1_agrees_with_the_arguments_that_made_it(preset, given, stored):
    model = preset(**given)
    earlier = Model(Options.of(preset=model.options.preset, calibrate=False, **stored))
    ModelChoice.exactly(model).check(earlier, "the group")
    with pytest.raises(OptionError, match="smoothing"):
        ModelChoice.exactly(preset(alpha=0.5)).check(earlier, "the group")


def test_models_with_next_to_no_smoothing_merge():
    raised, forced = (MultinomialNB(alpha=alpha).fit(["a"], ["x"]) for alpha in (1e-10, 0))
    assert raised.merge(forced).records == 2
