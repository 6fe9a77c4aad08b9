# A schema as plain values, for files and pickles, and the checks on the way back.

from sapwood.table.forms import FORMS

LABEL_DTYPES = ("U", "f2", "f4", "i1", "i2", "i4", "u1", "u2", "u4", "u8")


cdef dict state_of(Schema schema, list columns):
    """The state of a schema that has only these of the columns."""
    # Only a frame's labels are saved, since other headings follow from the names.
    positions = {name: position for position, name in enumerate(schema.features)}
    seldom = {
        "headings": [label for label, name in schema.headings.items() if positions[name] == name],
        "other_units": [at for at, c in enumerate(columns) if had(schema)[c] & HAD_OTHER_UNITS],
        "parts": [[column, *schema.parts[column]] for column in columns if column in schema.parts],
    }
    vocabularies = [schema.vocabularies[column] for column in columns]
    return {
        "names": [schema.names[column] for column in columns],
        "kinds": [int(schema.kind(column)) for column in columns],
        "forms": [schema.form(column) for column in columns],
        "categories": [None if each is None else each.values() for each in vocabularies],
        "labels": None if schema.labels is None else schema.labels.values(),
        "label_dtype": schema.label_dtype,
        "missing": [at for at, c in enumerate(columns) if had(schema)[c] & HAD_MISSING],
        "tidied": schema.is_tidied,
    } | {name: listed for name, listed in seldom.items() if listed}


cdef dict saved_parts(state):
    parts = {}
    for column, kind, date, earlier in state.get("parts", ()):
        is_valid = {type(column), type(kind), type(date), type(earlier)} == {int}
        is_valid = is_valid and 0 <= earlier <= date < column < len(state["names"])
        is_valid = is_valid and state["forms"][date] == state["forms"][earlier] == "date"
        if not (is_valid and 0 <= kind <= DIFFERENCE and (kind == DIFFERENCE) == (earlier < date)):
            raise ValueError("a part of a date is damaged")
        parts[column] = kind, date, earlier
    return parts


cdef restore(Schema schema, state):
    if schema.mask is not None:  # its labels are checked only against a first table
        schema.mask = list(schema.mask)
    parts = saved_parts(state)
    features = [check_name(name) for at, name in enumerate(state["names"]) if at not in parts]
    schema.define(features, state.get("headings"), parts)
    schema.learned_missing = state.get("missing", ())
    schema.in_other_units = state.get("other_units", ())
    schema.is_tidied = state.get("tidied") is True
    columns = zip(schema.names, state["kinds"], state["forms"], state["categories"], strict=True)
    for column, (name, kind, form, categories) in enumerate(columns):
        if kind not in (UNTYPED, NUMBER, CATEGORY) or form not in [None] + list(FORMS):
            raise ValueError(f"column {name!r} is of an unknown kind")
        schema.set_kind(column, kind, form)
        if schema.kind(column) != kind or (kind == CATEGORY) != (categories is not None):
            raise ValueError(f"column {name!r} does not match its kind")
        if categories is not None:
            schema.vocabularies[column].restore(categories)
            for category in categories:
                had(schema)[<int32_t>column] |= 0 if category is None else sort_of(category)
    if (schema.labels is None) != (state["labels"] is None):
        raise ValueError("the labels do not match the kind of model")
    if schema.labels is not None:
        schema.labels.restore(state["labels"])
    schema.label_dtype = state["label_dtype"]
    if schema.label_dtype is not None and schema.label_dtype not in LABEL_DTYPES:
        raise ValueError("the labels are of an unknown type")
