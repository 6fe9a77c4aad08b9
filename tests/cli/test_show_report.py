"""The scores that `show` prints, and its page."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import sapwood
from sapwood.feeds.scores import figures
from sapwood.model.predictor import PredictorHandle
from tests.model import zoo

HOSTILE = '"><script>$\\x{$</script>{{ 7*7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f" {data.strip()}".rstrip()


def test_a_followed_predictor_shows_its_scores_and_keeps_text_as_text(sh):
    truth, chances = np.arange(200) % 2, np.linspace(0.1, 0.9, 200)
    live = figures.of_classes(truth, np.c_[1 - chances, chances]) | {"rows": 200, "waiting": 7}
    live["history"] = figures.extended([], live)
    model = sapwood.DynamicBoostingClassifier(n_estimators=3)
    model.fit({HOSTILE: truth, "unused": truth * 0}, [HOSTILE + str(each) for each in truth])
    model.metadata_.update(live=live, columns={"target": HOSTILE})
    model.freeze().save("<p>.sapwood")
    out = sh("show <p>.sapwood --report page.html").out
    assert re.search(rf"live .*log loss {live['log_loss']:.3f} \(constant 0.693\).* 7 waiting", out)
    page = Page("page.html")
    assert not page.tags & {"script", "link", "iframe", "object"}
    assert [source[:26] for source in page.sources] == ["data:image/svg+xml;base64,"] * 3
    for text in "<p>.sapwood", "constant 0.693 no better", "learning_rate", "Another 7 are":
        assert text in page.text
    assert re.search(rf"{re.escape(HOSTILE)} +100.0%", page.text)
    assert "unused" not in page.text


def test_a_tuned_model_is_calibrated_on_its_held_out_rows(sh):
    x = np.random.default_rng(0).random(200)
    model = sapwood.DynamicBoostingRegressor().fit({"x": x}, 1000 * x)
    model.metadata_["live"] = "the user's own"
    model.save("m.sapwood")
    out = sh("show m.sapwood --report page.html").out
    assert f"RMSE {model.validation_['rmse']:.4g} (constant" in out
    assert f"{model.plan_[0]['rounds']} rounds" in out
    table = Page("page.html").text.split("predicted actual")[1].split("Most")[0]
    rows, predicted, actual = np.array(table.split(), float).reshape(-1, 3).T
    assert rows.sum() == model.validation_["rows"]
    assert predicted == pytest.approx(actual, abs=60)
    assert "must end in .html" in sh.fails("show m.sapwood --report customers.csv")


@pytest.mark.parametrize("name", ["fudy-wc", "forest", "boosting", "plastic"])
def test_a_saved_predictor_knows_its_most_important_columns(sh, name):
    model = zoo.trained(name, 200)
    model.freeze().save("p.sapwood")
    found = PredictorHandle(sapwood.load("p.sapwood")).importances()
    assert found == pytest.approx(model.feature_importances_)
