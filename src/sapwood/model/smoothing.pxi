def smoothed(flat, Schema schema not None, const double[::1] rows):
    """A flat tree with smoothed answers in place of its raw shares. `rows` has each node's."""
    if not len(flat.answers):
        return flat
    cdef int32_t node, above, top, majority, classes = schema.layout.labels.size
    cdef const int32_t[::1] parents = flat.nodes["parent"].copy()
    cdef const int32_t[::1] speakers = flat.speakers.astype(np.int32)
    cdef const int32_t[::1] counts = flat.answer_counts
    cdef double[:, ::1] amounts, own, answers
    amounts, own, answers = np.zeros((3, len(flat.nodes), classes))
    places = runs(flat.answer_counts)[0], flat.answers["output"]
    np.asarray(amounts)[places] = flat.answers["amount"]
    np.asarray(own)[places] = flat.answers["answer"]
    # By node, the highest one on its path that has answers, which serves as the root.
    cdef int32_t[::1] tops = np.arange(len(flat.nodes), dtype=np.int32)
    with nogil:
        for node in range(parents.shape[0]):
            above = speakers[parents[node]] if parents[node] >= 0 else -1
            if counts[node] and (above < 0 or not counts[above]):
                memcpy(&answers[node, 0], &own[node, 0], classes * sizeof(double))
            elif counts[node]:
                tops[node] = tops[above]
                memcpy(&answers[node, 0], &answers[above, 0], classes * sizeof(double))
                step_towards(
                    &answers[node, 0], &own[above, 0], &own[node, 0], classes,
                    rows[above], rows[node],
                )
        for node in range(parents.shape[0]):
            top = tops[node]
            if top != node:
                majority = <int32_t>likeliest(&amounts[node, 0], schema.layout.labels)
                conclude_at(&answers[node, 0], &own[top, 0], classes, rows[node], majority)
    places = np.nonzero((np.asarray(answers) > 0) | (np.asarray(amounts) > 0))
    listed = np.empty(len(places[0]), ANSWER)
    listed["amount"], listed["answer"] = np.asarray(amounts)[places], np.asarray(answers)[places]
    listed["output"] = places[1]
    flat.nodes["first_answer"] = starts_of(np.bincount(places[0], minlength=len(flat.nodes)))
    return replace(flat, answers=listed)
