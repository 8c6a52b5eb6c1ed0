import pandas as pd
import pytest
from river import checks, datasets, evaluate, feature_extraction, metrics, preprocessing
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from stream_nb import river, sklearn
from tests.support.streams import mixed

TEXTS = list(zip(*mixed(1000, gaps=0), strict=True))


@parametrize_with_checks([sklearn.NaiveBayesClassifier()])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_rivers_checks_pass():
    model = river.NaiveBayesClassifier()
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("form", ["array", "frame", "dicts", "strings"])
def test_grid_search_works_on_every_form(form):
    X, y = load_wine(return_X_y=True) if form == "array" else mixed(300, gaps=0)
    X = pd.DataFrame(X) if form == "frame" else [x["note"] for x in X] if form == "strings" else X
    search = GridSearchCV(sklearn.NaiveBayesClassifier(), {"smoothing": [0.1, "auto"]}, cv=3)
    assert search.set_params(error_score="raise").fit(X, y).best_score_ > 0.8


def test_river_pipelines_work():
    numbers = preprocessing.StandardScaler() | river.NaiveBayesClassifier()
    text = feature_extraction.BagOfWords(on="note") | river.NaiveBayesClassifier(counts="*")
    for data, model in ((datasets.Phishing(), numbers), (TEXTS, text)):
        assert evaluate.progressive_val_score(data, model, metrics.Accuracy()).get() > 0.85
