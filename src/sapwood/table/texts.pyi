from typing import Any

import numpy as np
from numpy.typing import NDArray

def number_texts(column: Any) -> tuple[NDArray[np.int64], list[str]] | None: ...
