from libc.stdint cimport uint16_t

from sapwood.kernels.pausing cimport pause_at, pause_for
from sapwood.splitting.bins cimport find_scale
from sapwood.splitting.features cimport Feature, is_known_constant


cdef bint renumber_begin(Renumberer* r, const Node* node, int32_t rows) noexcept nogil:
    cdef const Generation* last
    cdef int32_t around
    r.generations[0] = Generation(0, rows, 0)
    while not r.generations[r.newest].start <= node.start < r.generations[r.newest].stop:
        r.newest -= 1
    last = &r.generations[r.newest]
    around = last.stop - last.start
    if around < FEWEST_TO_THIN or node.built_rows > around // THINNING:
        return False
    r.newest, r.column, r.at = r.newest + 1, 0, 0
    r.generations[r.newest] = Generation(
        node.start, node.start + node.built_rows, last.first_id + around
    )
    return True


cdef bint renumber_run(
    Renumberer* r, const Features* f, const Node* node, uint32_t* ids, int64_t* budget
) noexcept nogil:
    cdef size_t i, first = r.generations[r.newest].first_id
    cdef const Feature* feature
    cdef uint16_t* cells
    cdef int32_t stop
    while r.column < f.width:
        feature = &f.each[r.column]
        if not is_known_constant(feature, node) and find_scale(feature.bins, node):
            cells, stop = feature.bins.cells, pause_at(r.at, node.built_rows, budget)
            for i in range(r.at, stop):
                cells[first + i] = cells[ids[i]]
            r.at = stop
            if stop < node.built_rows:
                return False
        r.column, r.at = r.column + 1, 0
    stop = pause_for(3, r.at, node.built_rows, budget)
    for i in range(r.at, stop):
        f.slots[first + i], f.labels[first + i] = f.slots[ids[i]], f.labels[ids[i]]
        ids[i] = first + i
    r.at = stop
    return stop == node.built_rows
