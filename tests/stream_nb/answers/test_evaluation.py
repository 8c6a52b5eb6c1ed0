import numpy as np
import pytest
from sklearn import metrics

from stream_nb.answers.evaluation import Evaluation
from stream_nb.errors import InputError


def scored(classes, size=3000):
    random = np.random.default_rng(0)
    chances = random.dirichlet(np.linspace(0.9, 0.3, len(classes)), size)
    labels = np.array([random.choice(classes, p=row) for row in chances])
    return labels, np.array(classes)[chances.argmax(axis=1)], chances


def summarised(labels, predictions, chances, classes, batch=500, **options):
    evaluation = Evaluation(**options)
    for start in range(0, len(labels), batch):
        part = slice(start, start + batch)
        evaluation.add(labels[part].tolist(), predictions[part].tolist(), chances[part], classes)
    return evaluation.summary()


@pytest.mark.parametrize("classes", [["ham", "spam"], [2, 10, 11, 30]])
def test_measures_match_scikit_learn(classes):
    labels, predictions, chances = scored(classes)
    summary = summarised(labels, predictions, chances, classes)
    report = metrics.classification_report(labels, predictions, output_dict=True)
    assert summary.accuracy == pytest.approx(report.pop("accuracy"))
    ours = summary.classes | {
        "macro avg": summary.macro_average,
        "weighted avg": summary.weighted_average,
    }
    assert list(ours) == list(report)
    for name, scores in ours.items():
        assert list(vars(scores).values()) == pytest.approx(list(report[name].values()))
    assert summary.log_loss == pytest.approx(metrics.log_loss(labels, chances))
    assert summary.confusion == metrics.confusion_matrix(labels, predictions).tolist()


def test_two_classes_get_average_precision_and_thresholds_for_the_rarer():
    labels, predictions, chances = scored(["ham", "spam"])
    scores = summarised(labels, predictions, chances, ["ham", "spam"]).two_class
    is_spam = labels == "spam"
    assert scores.positive == "spam"
    expected = metrics.average_precision_score(is_spam, chances[:, 1])
    assert scores.average_precision == pytest.approx(expected, abs=1e-4)
    for row in scores.thresholds:
        flagged = chances[:, 1] >= row.threshold
        assert row.flagged == flagged.sum()
        assert row.precision == pytest.approx(metrics.precision_score(is_spam, flagged))
        assert row.recall == pytest.approx(metrics.recall_score(is_spam, flagged))


def test_calibration_error_is_the_mean_gap_in_fifteen_bins():
    labels, predictions, chances = scored([0, 1, 2])
    confidence, right = chances.max(axis=1), labels == predictions
    bins = np.digitize(confidence, np.linspace(0, 1, 16), right=True)
    gaps = [(confidence - right)[bins == each].sum() for each in set(bins)]
    summary = summarised(labels, predictions, chances, [0, 1, 2])
    assert summary.calibration_error == pytest.approx(np.abs(gaps).sum() / len(labels))


def test_batch_size_changes_no_count():
    data = (*scored(["a", "b"], 700), ["a", "b"])
    one, many = summarised(*data, batch=700), summarised(*data, batch=3)
    assert one.over_time == many.over_time
    assert one.two_class == many.two_class
    assert one.last_label_baseline == many.last_label_baseline
    assert one.over_time[-1].accuracy_so_far == one.accuracy


def test_classes_may_appear_mid_stream_and_no_answer_is_wrong():
    evaluation = Evaluation()
    evaluation.add(["b"], [None], np.zeros((1, 0)), [])
    evaluation.add(["b", None, "a"], ["b", "b", "b"], np.ones((3, 1)), ["b"])
    evaluation.add(["a"], ["a"], np.array([[0.8, 0.2]]), ["a", "b"])
    summary = evaluation.summary()
    assert (summary.records, summary.unanswered, summary.accuracy) == (4, 1, 0.5)
    assert summary.confusion == [[1, 1], [0, 1]]
    assert summary.classes["b"].support == 2


@pytest.mark.parametrize(("delay", "repeats"), [(0, 3), (1, 1), (9, 0)])
def test_the_last_label_baseline_waits_as_long_as_the_model(delay, repeats):
    labels = np.array(list("aaabb"))
    summary = summarised(labels, labels, np.full((5, 2), 0.5), ["a", "b"], 2, label_delay=delay)
    assert summary.last_label_baseline == repeats / 5
    assert summary.majority_baseline == 3 / 5


def test_nothing_to_evaluate_is_an_error():
    with pytest.raises(InputError, match="no labelled record"):
        Evaluation().summary()


def test_a_rare_class_that_is_underrated_shows_in_its_own_figures():
    random = np.random.default_rng(0)
    truth = random.dirichlet([20, 20, 0.3], 50_000)
    y = (random.random((len(truth), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    said = truth * [1, 1, 0.5] / (truth @ [1, 1, 0.5])[:, None]
    evaluation = Evaluation()
    evaluation.add(y.tolist(), said.argmax(axis=1).tolist(), said, [0, 1, 2])
    summary = evaluation.summary()
    rare = summary.class_quality["2"]
    assert summary.calibration_error < 0.02 < 0.4 < rare.calibration_error
    assert rare.expected == pytest.approx(said[:, 2].sum())
    assert rare.average_precision == pytest.approx(
        metrics.average_precision_score(y == 2, said[:, 2]), rel=0.05
    )
