"""Compares what a release offered with what is offered now. Each function yields the breaks, one line for each."""

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")
# Every other list of values in an answer is closed. A trigger names a new provider only if a caller chose it.
OPEN_LISTS = (".provider",)


def losses(old, new, place=""):
    """What a JSON value held and holds no longer. Objects may gain keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from losses(old[key], new[key], f"{place}.{key}") if key in new else [f"{place}.{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{place}[{index}]")
    elif old != new:
        yield f"{place} was {old!r}, and is {new!r}"


def python_breaks(old, new):
    for path, was in old.items():
        if path not in new or not was.keys() <= new[path].keys():
            yield f"{path} is gone"
        elif "parameters" in was:
            yield from _signature_breaks(path, was["parameters"], new[path]["parameters"])
        elif "types" in was and (gained := set(new[path]["types"]) - set(was["types"])) and "Any" not in was["types"]:
            yield f"{path} may now hold {sorted(gained)}"


def _signature_breaks(path, old, new):
    unmatched = list(new)
    for index, was in enumerate(old):
        if was["kind"] in VARIADIC:
            candidates = [p for p in new if p["kind"] == was["kind"]]
        else:
            candidates = new[index : index + 1] if was["kind"] in POSITIONAL else new
            candidates = [p for p in candidates if p["kind"] in (was["kind"], "POSITIONAL_OR_KEYWORD")]
            candidates = [p for p in candidates if was["kind"] == "POSITIONAL_ONLY" or p["name"] == was["name"]]
        if not candidates:
            yield f"{path}: {was['name']} cannot be passed as before"
            continue
        unmatched.remove(candidates[0])
        if was["default"] not in (None, candidates[0]["default"]):
            yield f"{path}: the default of {was['name']} has changed"
    for parameter in unmatched:
        if parameter["default"] is None and parameter["kind"] not in VARIADIC:
            yield f"{path}: {parameter['name']} is newly required"


def command_breaks(old, new):
    for command in old:
        if command not in new:
            yield f"{command} is gone"
            continue
        before, after = ({**dict(enumerate(c[command]["arguments"], 1)), **c[command]["options"]} for c in (old, new))
        yield from (f"{command}: {name} is gone" for name in before if name not in after)
        for name, now in after.items():
            was = before.get(name, {**now, "required": False})
            if now["required"] and not was["required"]:
                yield f"{command}: {name} is newly required"
            if now["is_flag"] != was["is_flag"] or (was["repeats"] and not now["repeats"]):
                yield f"{command}: {name} takes another number of values"
            if now["default"] != was["default"] and not was["required"]:
                yield f"{command}: the default of {name} has changed"
            if now["choices"] and not (was["choices"] and set(was["choices"]) <= set(now["choices"])):
                yield f"{command}: {name} has fewer choices"


def schema_breaks(old, new):
    """Whatever the old JSON Schema accepted, the new one must accept, with the same defaults."""
    return SchemaComparison(old, new).request(old, new, "")


def openapi_breaks(old, new):
    schemas = SchemaComparison(old, new)
    for path, methods in old["paths"].items():
        for method, was in methods.items():
            route, now = f"{method.upper()} {path}", new["paths"].get(path, {}).get(method)
            if now is None:
                yield f"{route} is gone"
                continue
            if now.get("security") and not was.get("security"):
                yield f"{route} newly needs a key"
            yield from schemas.request(_request_of(was), _request_of(now), f"{route} ")
            for status, answer in was["responses"].items():
                if status not in now["responses"]:
                    yield f"{route} no longer answers {status}"
                    continue
                contents = now["responses"][status].get("content", {})
                for media, content in answer.get("content", {}).items():
                    place = f"{route} {status} {media} "
                    if media not in contents:
                        yield f"{place}is gone"
                    else:
                        yield from schemas.response(content.get("schema", {}), contents[media].get("schema", {}), place)


def _request_of(operation):
    """A route's parameters and body, as the fields of one object."""
    parameters = {f"{p['in']}:{p['name']}": p for p in operation.get("parameters", ())}
    fields = {name: parameter["schema"] for name, parameter in parameters.items()}
    required = [name for name, parameter in parameters.items() if parameter.get("required")]
    if body := operation.get("requestBody"):
        forms = {media: content.get("schema", {}) for media, content in body["content"].items()}
        fields["body"] = {"type": "object", "properties": forms}
        required += ["body"] if body.get("required") else []
    return {"type": "object", "properties": fields, "required": required}


class SchemaComparison:
    """Compares JSON Schemas by structure. The names of definitions mean nothing."""

    def __init__(self, old_document, new_document):
        self.old_document, self.new_document, self._open_pairs = old_document, new_document, set()

    def request(self, old, new, place):
        if "default" in old and "default" in new:
            yield from losses(old["default"], new["default"], f"{place}: the default")
        elif old.get("default"):  # an empty default that a factory makes is not shown
            yield f"{place} has lost its default"
        now = _forms(new, self.new_document)
        for was in _forms(old, self.old_document):
            # A step is held against the step of its type, never against the form that admits any plug-in.
            rivals = [form for form in now if _fits(was, form) and _tag(was) in (None, _tag(form))]
            label = f"{place}<{_tag(was)}>" if _tag(was) else place
            outcomes = [self._once(self._request_form, was, form, label) for form in rivals]
            yield from min(outcomes, key=len, default=[f"{label} no longer takes {was.get('type', 'any value')}"])

    def _request_form(self, old, new, place):
        if _values(new) is not None and (_values(old) is None or not _values(old) <= _values(new)):
            yield f"{place} takes fewer values"
        for key in new.keys() & {*LOWER_BOUNDS, *UPPER_BOUNDS, "pattern", "multipleOf"}:
            is_looser = key in old and (
                (key in LOWER_BOUNDS and new[key] < old[key]) or (key in UPPER_BOUNDS and new[key] > old[key])
            )
            if new[key] != old.get(key) and not is_looser:
                yield f"{place} has a stricter {key}"
        for name in set(new.get("required", ())) - set(old.get("required", ())):
            if not (name == "type" and _tag(old)):  # a step without its type was never accepted
                yield f"{place}.{name} is newly required"
        if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
            yield f"{place} no longer takes other keys"
        yield from self._members(self.request, old, new, place)

    def response(self, old, new, place):
        before, now = _forms(old, self.old_document), _forms(new, self.new_document)
        if any(form.get("additionalProperties") is False for form in before):
            yield from self.request(old, new, place)  # a document that the caller sent, such as a pipeline
            return
        if any("properties" in form for form in before) and not any("properties" in form for form in now):
            yield f"{place} has lost its fields"
        for form in now:
            outcomes = [self._once(self._response_form, was, form, place) for was in before if _fits(form, was)]
            yield from min(outcomes, key=len, default=[f"{place} may now be {form.get('type', 'anything')}"])

    def _response_form(self, old, new, place):
        is_closed = _values(old) is not None and not place.endswith(OPEN_LISTS)
        if is_closed and (_values(new) is None or not _values(new) <= _values(old)):
            yield f"{place} is a closed list, and has gained a value"
        for name in set(old.get("required", ())) - set(new.get("required", ())):
            if name in new.get("properties", {}) and "default" not in new["properties"][name]:
                yield f"{place}.{name} may now be missing"
        yield from self._members(self.response, old, new, place)

    def _members(self, compare, old, new, place):
        for name, field in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from compare(field, new["properties"][name], f"{place}.{name}")
            else:
                yield f"{place}.{name} is gone"
        for key, label in (("items", "[]"), ("additionalProperties", ".*"), ("propertyNames", " keys")):
            was, now = _member(old, key), _member(new, key)
            if was is not None and now is not None and (was or now):
                yield from compare(was, now, place + label)

    def _once(self, compare, old, new, place):
        """Return the breaks as a list. A schema that holds itself is not entered again."""
        pair = (compare.__name__, id(old), id(new))
        if pair in self._open_pairs:
            return []
        self._open_pairs.add(pair)
        breaks = list(compare(old, new, place))
        self._open_pairs.remove(pair)
        return breaks


def _forms(schema, document):
    """The alternatives that a schema allows, with references followed."""
    if "$ref" in schema:
        target = document
        for name in schema["$ref"].split("/")[1:]:
            target = target[name]
        return _forms(target, document)
    alternatives = schema.get("anyOf") or schema.get("oneOf")
    if not alternatives:
        return [schema]
    forms = [form for one in alternatives for form in _forms(one, document)]
    lists = [form for form in forms if form.get("type") == "string" and _values(form)]
    joined = [{"type": "string", "enum": [value for form in lists for value in _values(form)]}] if lists else []
    return joined + [form for form in forms if form not in lists]


def _member(form, key):
    """The schema of an array's items, or of an object's other values or keys; None where there are none."""
    if key == "additionalProperties" and "patternProperties" in form:
        return next(iter(form["patternProperties"].values()))
    member = form.get(key, True)
    return {} if member is True else None if member is False else member


def _fits(narrow, wide):
    types = narrow.get("type"), wide.get("type")
    return types[1] in (None, types[0]) or types == ("integer", "number")


def _tag(form):
    return form.get("properties", {}).get("type", {}).get("const")


def _values(form):
    return {form["const"]} if "const" in form else set(form["enum"]) if "enum" in form else None
