import pytest

from tests.fixtures import Api, new_tenant, problem

METADATA = {
    "number": {"v": 2024, "lang": "en"},
    "float": {"v": 2024.5, "lang": "de"},
    "string": {"v": "2024_123", "lang": "en"},
    "digits": {"v": "2024"},
    "list": {"v": [2024, "a"]},
    "true": {"v": True},
    "null": {"v": None},
    "nested": {"a": {"b": 1}, "it's %s; --": "50%"},
}
ALL = set(METADATA)


@pytest.fixture(scope="module")
def memory(database):
    api = Api(new_tenant(), "app")
    api.add_all([{"text": name, "metadata": metadata} for name, metadata in METADATA.items()])
    return api


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({}, ALL),
        ({"v": 2024}, {"number"}),
        ({"v": 2024.0}, {"number"}),
        ({"v": "2024"}, {"digits"}),
        ({"v": "2024_123"}, {"string"}),
        ({"v": True}, {"true"}),
        ({"v": 1}, set()),
        ({"v": None}, {"null"}),
        ({"v": [2024, "a"]}, {"list"}),
        ({"v": {"ne": 2024}}, ALL - {"number"}),
        ({"v": {"gt": 2024}}, {"float"}),
        ({"v": {"gte": 2024, "lt": 2024.5}}, {"number"}),
        ({"v": {"lte": 9999}}, {"number", "float"}),
        ({"v": {"gt": "2024"}}, {"string"}),
        ({"v": {"in": [2024, "2024_123"]}}, {"number", "string"}),
        ({"v": {"in": []}}, set()),
        ({"v": {"nin": [2024, True]}}, ALL - {"number", "true"}),
        ({"v": {"contains": 2024}}, {"list"}),
        ({"v": {"contains": "4_1"}}, {"string"}),
        ({"v": {"contains": "%"}}, set()),
        ({"v": {"exists": False}}, {"nested"}),
        ({"lang": {"exists": True}}, {"number", "float", "string"}),
        ({"a.b": 1}, {"nested"}),
        ({"it's %s; --": "50%"}, {"nested"}),
        ({"lang": "en", "v": {"gte": 0}}, {"number"}),
        ({"OR": [{"lang": "de"}, {"AND": [{"lang": "en"}, {"v": 2024}]}]}, {"float", "number"}),
        ({"NOT": {"lang": "en"}}, ALL - {"number", "string"}),
        ({"NOT": [{"lang": "en"}, {"v": {"gt": 0}}]}, ALL - {"number", "string", "float"}),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_values_compare_by_json_type(memory, filters, found):
    assert memory.everything(filters=filters) == found


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"v": {"like": "a"}}, "'like', on 'v', is not an operator"),
        ({"v": {}}, "has no operator"),
        ({"v": {"in": 5}}, "takes a list"),
        ({"v": {"gt": True}}, "a number or a string"),
        ({"v": {"exists": "yes"}}, "true or false"),
        ({"v": float("inf")}, "not finite"),
        ({"OR": []}, "at least one filter"),
        ({"AND": [{}]}, "at least one key"),
        ({"OR": [{"v": number} for number in range(65)]}, "at most 64 conditions"),
        ([], "Expected a dictionary"),
    ],
)
def test_a_faulty_filter_is_refused_rather_than_matching_everything(memory, filters, cause):
    refused = memory.post("/v1/recall", json={"query": "anything", "filters": filters})

    assert cause in problem(refused, 400)["errors"]["filters"][0]
