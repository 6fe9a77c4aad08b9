import json

from tests.model import zoo


def test_a_request_may_ask_for_intervals(server):
    def ask(coverage, route="/predict"):
        return server.ask(route, json.dumps({"rows": rows, "interval": coverage}))

    model = zoo.trained("boosting-regressor", 200)
    rows = zoo.questions(model, 5)
    status, answer = ask(0.9)
    assert (status, "a classifier has no intervals" in answer["error"]) == (422, True)
    assert "interval" not in str(server.answer("/openapi.json")["paths"]).replace(
        "this interval", ""
    )

    server.publish(predictor := model.freeze(forget=False))
    plain = server.answer("/predict", rows)
    assert ask(0.8) == (200, plain | {"intervals": predictor.predict_interval(rows, 0.8).tolist()})
    assert [ask(bad)[0] for bad in (90, "0.9", True, [0.9], 0.999)] == [422] * 5
    assert ask(0.9, "/explain")[0] == 422
    described = server.answer("/openapi.json")["paths"]["/predict"]["post"]
    body = described["requestBody"]["content"]["application/json"]["schema"]
    assert (list(body["properties"]), body["required"]) == (["rows", "interval"], ["rows"])
