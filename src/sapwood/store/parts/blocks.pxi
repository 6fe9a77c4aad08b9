"""Writing rows to their blocks, each column in the fewest bytes that keep its values exact.

The store notes the widest `Cell` that each column has needed, and a new block gets those. An older
block is laid out again only when a row that it cannot hold is written to it, so a value that widens
a column costs one block's rows, however many rows are held.
"""


cdef inline bint fits_byte(double value) noexcept nogil:
    return 0 <= value < MISSING_BYTE and value == <int>value or value != value


cdef inline bint fits_float(double value) noexcept nogil:
    return <float>value == value or value != value


cdef inline bint write_cell(char* row, uint32_t place, double value) noexcept nogil:
    """False if the cell is too narrow for the value."""
    cdef char* cell = row + (place >> CELL_BITS)
    if place & CELL_MASK == BYTE:
        if not fits_byte(value):
            return False
        (<uint8_t*>cell)[0] = <uint8_t>value if value == value else MISSING_BYTE
    elif place & CELL_MASK == FLOAT:
        if not fits_float(value):
            return False
        (<float*>cell)[0] = <float>value
    else:
        (<double*>cell)[0] = value
    return True


cdef inline bint write_values(const Block* block, Row* row, const double* x) noexcept nogil:
    """False if a cell is too narrow. Adding 0 turns -0.0 into 0.0."""
    cdef const uint32_t* places = places_of(block)
    cdef int32_t column, width = block.width
    if not is_packed(block):
        for column in range(width):
            values_of(row)[column] = x[column] + 0.0
        return True
    for column in range(width):
        if not write_cell(<char*>row, places[column], x[column] + 0.0):
            return False
    return True


cdef int note_cells(Store* store, const double* x) except -1 nogil:
    """Widen the store's cells so that they hold this row too."""
    cdef int32_t column, width = store.layout.width
    cdef double* grown
    if width > store.cell_count:  # one allocation has `unpacked`, and then `cells`
        grown = <double*>allocate(width * (sizeof(double) + 1))
        for column in range(width):
            (<uint8_t*>(grown + width))[column] = (
                store.cells[column] if column < store.cell_count else <uint8_t>BYTE
            )
        free(store.unpacked)
        store.unpacked, store.cells, store.cell_count = grown, <uint8_t*>(grown + width), width
    for column in range(width):
        if not fits_float(x[column]):
            store.cells[column] = DOUBLE
        elif store.cells[column] == BYTE and not fits_byte(x[column]):
            store.cells[column] = FLOAT
    return 0


cdef int32_t place_cells(const Store* store, uint32_t* places) noexcept nogil:
    """Give the bytes of a packed row. The widest cells come first, so that all are aligned."""
    cdef int32_t column, cell, size = sizeof(Row)
    for cell in range(DOUBLE, BYTE - 1, -1):
        for column in range(store.layout.width):
            if store.cells[column] == cell:
                if places:
                    places[column] = size << CELL_BITS | cell
                size += 1 if cell == BYTE else 4 if cell == FLOAT else 8
    return (size + 7) & ~7


cdef inline size_t block_size(const Block* block) noexcept nogil:
    """Rounded up, so that the next block of the store's piece starts a cache line."""
    cdef size_t places = block.width * sizeof(uint32_t) * is_packed(block)
    return (BLOCK_ROWS * <size_t>block.stride + places + 63) & ~<size_t>63


cdef void free_block(Store* store, const Block* block) noexcept nogil:
    if not store.piece <= block.rows < store.piece_end:
        free(block.rows)
    elif block.rows + block_size(block) == store.uncut:
        store.uncut = block.rows


cdef int lay_out(Store* store, uint32_t number, const double* x) except -1 nogil:
    """Make the block of this number, or make it anew, so that it can hold the row `x`."""
    cdef Block* old = &store.blocks[number]
    cdef Block new = Block(NULL, store.layout.width, plain_stride(store.layout.width))
    cdef uint32_t slot, first = number << BLOCK_SHIFT
    cdef size_t room = store.piece_end - store.uncut
    cdef int32_t column
    cdef char* row
    if store.packs:
        note_cells(store, x)
        new.stride = min(new.stride, place_cells(store, NULL))
        # A plain block takes any value without noting it, so from then on none can be packed.
        store.packs = is_packed(&new)
    if not old.rows and number < store.piece_blocks and block_size(&new) <= room:
        new.rows, store.uncut = store.uncut, store.uncut + block_size(&new)
    else:
        new.rows = <char*>allocate(block_size(&new))
    if store.packs:
        place_cells(store, places_of(&new))
    if old.rows:
        for slot in range(max(first, <uint32_t>1), min(first + BLOCK_ROWS, store.last_slot + 1)):
            row = new.rows + (slot - first) * <size_t>new.stride
            memcpy(row, row_at(store, slot), sizeof(Row))
            for column in range(new.width):
                write_cell(row, place_in(&new, column), value_at(store, slot, column))
        store.work += BLOCK_ROWS * (ROW_HEAD + new.width) * (new.width > old.width)
        free_block(store, old)
    old[0] = new
    return 0


cdef inline int write_row(Store* store, uint32_t slot, const double* x) except -1 nogil:
    """Put the values in a slot that holds no row."""
    cdef uint32_t number = slot >> BLOCK_SHIFT
    cdef Block* block
    if number == store.block_room:
        block = <Block*>reallocate(store.blocks, (2 * store.block_room + 4) * sizeof(Block))
        store.blocks, store.block_room = block, 2 * store.block_room + 4
    block = &store.blocks[number]
    if number == store.block_count:
        block[0] = Block(NULL, -1, 0)
        store.block_count += 1
    if block.width < store.layout.width or not write_values(block, row_at(store, slot), x):
        lay_out(store, number, x)
        write_values(block, row_at(store, slot), x)
    return 0


cdef inline const double* unpack(const Store* store, uint32_t slot) noexcept nogil:
    """The `width_of` values of a row, until the next call."""
    if not is_packed(&store.blocks[slot >> BLOCK_SHIFT]):
        return values_of(row_at(store, slot))
    read_row(store, slot, width_of(store, slot), store.unpacked)
    return store.unpacked
