# A schema as plain values, for files and pickles, and the checks on the way back.

from sapwood.table.forms import FORMS

LABEL_DTYPES = ("U", "f2", "f4", "i1", "i2", "i4", "u1", "u2", "u4", "u8")


cdef dict state_of(Schema schema):
    # Only a frame's labels are saved, since other headings follow from the names.
    labels = [label for label, name in schema.headings.items() if schema.positions[name] == name]
    seldom = {"headings": labels, "other_units": schema.in_other_units}
    return {
        "names": list(schema.names),
        "kinds": [int(schema.kind(column)) for column in range(schema.layout.width)],
        "forms": schema.forms,
        "categories": [None if each is None else each.values() for each in schema.vocabularies],
        "labels": None if schema.labels is None else schema.labels.values(),
        "label_dtype": schema.label_dtype,
        "missing": schema.learned_missing,
        "tidied": schema.is_tidied,
    } | {name: columns for name, columns in seldom.items() if columns}


cdef restore(Schema schema, state):
    if treatment(schema).mask is not None:  # its labels are checked only against a first table
        treatment(schema).mask = list(treatment(schema).mask)
    schema.define([check_name(name) for name in state["names"]], state.get("headings"))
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
