import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.errors import InputError
from stream_nb.wording import abridged, shown


@pytest.mark.parametrize("code", [*"\n\r\x1b\x07\x7f\x85\x9b\u2028\u202e\udc80"], ids=ascii)
def test_a_name_cannot_break_a_line_or_drive_a_terminal(code):
    name = f"a{code}b"
    assert abridged([name]) == ascii(name)[1:-1]
    with pytest.raises(InputError, match="none of the model's fields") as raised:
        NaiveBayes().fit([{name: 1}], ["a"]).predict([{"other": 1}])
    assert str(raised.value).isprintable()


def test_names_in_any_script_are_listed_as_they_are():
    names = ["naïve", "東京\u3000都", "می\u200cروم", "10\xa0kg"]
    assert abridged(names) == ", ".join(names)


def test_a_value_of_many_lines_is_shown_on_one():
    assert shown(np.zeros((2, 1), int)).isprintable()


def test_a_long_name_is_listed_short():
    assert len(abridged(["x" * 10**6])) <= 200
