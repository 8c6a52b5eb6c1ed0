"""The examples in docs/files.md, run as they are written."""

import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import classification_report
from sklearn.naive_bayes import GaussianNB, MultinomialNB

PAGE = (Path(__file__).parents[3] / "docs" / "files.md").read_text(encoding="utf-8")


def example(heading):
    """The section's code, by language."""
    section = PAGE.split(f"## Example: {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))


def outputs(cli, commands):
    return [cli(line.removeprefix("stream-nb ")).stdout for line in commands.splitlines()]


def test_digit_recognizer_writes_the_submission_that_scikit_learn_would(cli):
    pixels, labels = load_digits(return_X_y=True)
    images = pd.DataFrame(pixels.astype(int)).add_prefix("pixel")
    train, test = images[:1200], images[1200:]
    pd.concat([pd.Series(labels[:1200], name="label"), train], axis=1).to_csv(
        "train.csv", index=False
    )
    test.to_csv("test.csv", index=False)

    outputs(cli, example("Kaggle's Digit Recognizer")["sh"])

    expected = MultinomialNB(alpha=1).fit(train, labels[:1200]).predict(test)
    lines = [f"{number},{label}" for number, label in enumerate(expected, 1)]
    assert Path("submission.csv").read_text().splitlines() == ["ImageId,Label", *lines]


def test_gaussian_report_is_scikit_learns_with_or_without_a_scaler(cli):
    code, made = example("a Gaussian classification report"), {}
    exec(code["python"], made)
    scale = made["scaler"].transform
    oracle = GaussianNB().fit(scale(made["X_train"]), made["y_train"])
    expected = oracle.predict(scale(made["X_test"]))

    assert [code["text"] in printed for printed in outputs(cli, code["sh"])] == [True, True]
    report = classification_report(made["y_test"], expected, output_dict=True)
    del report["accuracy"]
    for line, (name, scores) in zip(code["text"].splitlines()[1:], report.items(), strict=True):
        figures = list(map(float, line.removeprefix(name).split()))
        assert figures == pytest.approx(list(scores.values()), abs=5e-5)
    for suffix in ("", "-scaled"):
        cli(f"learn train{suffix}.csv --preset gaussian --save m.nb")
        cli(f"predict m.nb test{suffix}.csv -o out.csv")
        assert pd.read_csv("out.csv")["prediction"].tolist() == expected.tolist()
