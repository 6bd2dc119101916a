"""Holds each request to the stand-in, and each of its answers, to GitHub's OpenAPI description.

`make` installs the description. An answer may leave fields out, but may have none that GitHub does not have.
"""

import json
import re
from functools import cache
from pathlib import Path

import msgspec
from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match

DESCRIPTION = Path(__file__).parents[2] / ".venv/openapi/node_modules/@octokit/openapi/generated/api.github.com.json"
# GitHub's docs give these for every address, and the description only for some.
ANYWHERE = {301, 302, 304, 307, 401, 403, 404, 410, 429, 500, 502, 503, 504}
# The only parameters whose values may hold a slash.
WITH_SLASHES = ("{branch}", "{ref}")

# A fixture in `conftest.py` fails the test for these. The daemon would swallow an exception from the stand-in.
violations = []
_checked = set()


class Violation(AssertionError):
    pass


class _Description(msgspec.Struct):
    """Only the parts that a test needs are ever decoded."""

    paths: dict[str, msgspec.Raw]
    components: dict[str, dict[str, msgspec.Raw]]


def check_request(method, path, query, body):
    template = _template(method, path)
    _validate(
        (method, template, "query"), {name: _typed(value, name, template, method) for name, value in query.items()}
    )
    if body is not None:
        _validate((method, template, "body"), body)


def check_answer(method, path, status, data):
    where = (method, _template(method, path), status)
    if not isinstance(data, list):
        _validate(where, data)
        return
    for items in [[item] for item in data] or [[]]:  # one by one, since most were in the list's last answer
        _validate(where, items)


def _fail(message):
    violations.append(message)
    raise Violation(message)


def _validate(where, value):
    key = (where, hash(msgspec.json.encode(value)))
    if key in _checked:
        return
    validator = _validator(*where)
    if not validator.is_valid(value):
        error = best_match(validator.iter_errors(value))
        _fail(f"{' '.join(map(str, where))}, at {error.json_path}: {error.message[:500]}")
    _checked.add(key)


@cache
def _description():
    if not DESCRIPTION.exists():
        _fail(f"{DESCRIPTION} is missing. `make quick` installs it.")
    return msgspec.json.decode(DESCRIPTION.read_bytes(), type=_Description)


@cache
def _templates(first_part):
    """The patterns of the paths that start so. Those with the fewest parameters come first."""
    found = [each for each in _description().paths if each.split("/")[1] == first_part]
    return sorted(found, key=lambda template: (template.count("{"), -template.count("/")))


def _template(method, path):
    path = re.sub(r"^/repositories/\d+", "/repos/owner/name", path)  # where a renamed repository redirects to
    return _find_template(method, re.sub(r"[0-9a-f]{40}|\d+", "1", path))


@cache
def _find_template(method, path):
    for template in _templates(path.split("/")[1]):
        fixed_parts = re.split(r"\{.*?\}", template)
        fits = all(part in path for part in fixed_parts) and re.fullmatch(_pattern(template), path)
        if fits and method.lower() in _operations(template):
            return template
    return _fail(f"GitHub has no {method} {path}")


def _pattern(template):
    parts = []
    for part in template.split("/"):
        if part in WITH_SLASHES:
            parts.append(".+")
        elif part.endswith(("_number}", "_id}")):
            parts.append(r"\d+")
        elif "{" in part:
            parts.append("[^/]+")
        else:
            parts.append(re.escape(part))
    return "/".join(parts)


@cache
def _operations(template):
    return json.loads(bytes(_description().paths[template]))


@cache
def _component(reference):
    _, _, kind, name = reference.split("/")
    return json.loads(bytes(_description().components[kind][name]))


def _resolved(node):
    while "$ref" in node:
        node = _component(node["$ref"])
    return node


@cache
def _query_schemas(method, template):
    parameters = map(_resolved, _operations(template)[method.lower()].get("parameters", ()))
    return {each["name"]: _resolved(each["schema"]) for each in parameters if each["in"] == "query"}


def _typed(value, name, template, method):
    if _query_schemas(method, template).get(name, {}).get("type") == "integer" and value.isdecimal():
        return int(value)
    return value


@cache
def _validator(method, template, part):
    """`part` is "query", "body", or an answer's status."""
    operation = _operations(template)[method.lower()]
    if part == "query":
        schema = {"properties": _query_schemas(method, template)}
    elif part == "body":
        schema = _json_schema_of(operation.get("requestBody", {})) or {"not": {}}
    elif str(part) in operation["responses"]:
        schema = _json_schema_of(operation["responses"][str(part)])
    elif part in ANYWHERE:
        schema = {"$ref": "#/components/schemas/basic-error"}
    else:
        _fail(f"GitHub does not answer {method} {template} with {part}")
    return Draft4Validator(_converted(schema, is_answer=isinstance(part, int)))


def _json_schema_of(body):
    return _resolved(body).get("content", {}).get("application/json", {}).get("schema", {})


def _converted(schema, *, is_answer, closed=True):
    """OpenAPI's schema as a JSON Schema, with its references filled in."""
    schema = _resolved(schema)
    result = {key: value for key, value in schema.items() if key in Draft4Validator.VALIDATORS}
    result.pop("format", None)
    if is_answer:
        result.pop("required", None)
        if "oneOf" in result:  # with no field required, several may fit
            result["anyOf"] = result.pop("oneOf")
    for key in ("allOf", "anyOf", "oneOf"):
        if key in result:
            is_whole = closed and key != "allOf" and "properties" not in result
            result[key] = [_converted(each, is_answer=is_answer, closed=is_whole) for each in result[key]]
    for key in ("items", "additionalProperties"):
        if isinstance(result.get(key), dict):
            result[key] = _converted(result[key], is_answer=is_answer)
    if "properties" in result:
        properties = result["properties"].items()
        result["properties"] = {name: _converted(each, is_answer=is_answer) for name, each in properties}
        if closed and "allOf" not in result:
            result.setdefault("additionalProperties", False)
    if schema.get("nullable"):
        return {"anyOf": [result, {"type": "null"}]}
    return result
