import json
import re

from observer.daemon import openapi
from support.laptop import ROOT

PUBLISHED = ROOT / "docs" / "openapi.json"


async def test_the_published_description_is_current(observer, tmp_path):
    described = openapi.describe(observer.app.api.routes)
    (fresh := tmp_path / "openapi.json").write_text(json.dumps(described, indent=1) + "\n")
    assert json.loads(PUBLISHED.read_text()) == described, f"Copy {fresh} over {PUBLISHED}"


def test_it_has_each_route_of_the_manual_with_a_summary_and_a_typed_answer():
    text = PUBLISHED.read_text()
    described, manual = json.loads(text), (ROOT / "docs" / "API.md").read_text().partition("## Keys")[0]
    operations = {
        f"{method.upper()} {path.replace('{id}', ':id')}": operation
        for path, methods in described["paths"].items()
        for method, operation in methods.items()
    }
    assert set(re.findall(r"`((?:GET|POST|DELETE) /\S+)`", manual)) - {"POST /api/hook"} == set(operations)
    for name, operation in operations.items():
        [answer] = operation["responses"]["200"]["content"].values()
        assert operation["summary"] and answer["schema"], name
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', text)) <= set(described["components"]["schemas"])
